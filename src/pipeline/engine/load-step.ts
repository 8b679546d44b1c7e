import type { Implementation } from "../step.js";

const root = new URL("../../../", import.meta.url).href;

/** A daemon that runs from the sources, as under a test runner, names modules that this built copy has under dist/. */
export function loadStep({ implementation: url }: { implementation: string }): Promise<Implementation> {
  return import(url.startsWith(root) ? url : url.replace(root.replace(/dist\/$/, ""), root));
}
