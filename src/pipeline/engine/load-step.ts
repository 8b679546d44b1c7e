import { Fault } from "../../../protocol/fault.js";
import type { Implementation } from "../step.js";

const root = new URL("../../../", import.meta.url).href;

/** A daemon that runs from the sources, as under a test runner, names modules that this built copy has under dist/. */
export async function loadStep({ implementation: url }: { implementation: string }): Promise<Implementation> {
  // A plugin's module can hold several steps, so the fragment names one.
  const [module = "", name] = url.split("#");
  if (name) {
    const { definitionsIn, isStep } = await import("../plugins/load.js");
    const step = (await definitionsIn(module)).filter(isStep).find((one) => one.name === name);
    if (!step) throw new Fault("usage", "bad_plugin", `${module} no longer has the step ${name}.`, "Restart the node.");
    return (await import("../plugins/implementation.js")).implementationOf(step);
  }
  return import(url.startsWith(root) ? url : url.replace(root.replace(/dist\/$/, ""), root));
}
