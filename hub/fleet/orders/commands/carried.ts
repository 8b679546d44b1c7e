import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../../protocol/fault.js";
import { orderFileName } from "../../../../protocol/orders.js";
import { namedFiles } from "../../../../src/pipeline/definition/named-files.js";
import { parseYaml } from "../../../../src/platform/text/yaml.js";

const relativeImport = /\b(?:from|import|require|new URL)\s*\(?\s*["'](\.\.?\/[^"'\n]+)["']/g;

/**
 * The files that travel with a pipeline, relative to its folder: those that it names by a relative path and that lie
 * there, and those that its scripts import. Any other is the device's own.
 */
export function carriedBy(text: string, folder: string): string[] {
  const carried = new Set<string>();
  function add(name: string, isScript: boolean): void {
    const file = path.join(folder, name);
    if (carried.has(name) || !fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return;
    if (!orderFileName.safeParse(name).success) {
      const message = `${name} cannot travel with the pipeline, since it is hidden or outside the pipeline's folder.`;
      throw new Fault("usage", "bad_usage", message, "Move it beside the pipeline, or add --without-files.");
    }
    carried.add(name);
    for (const [, other = ""] of isScript ? fs.readFileSync(file, "utf8").matchAll(relativeImport) : []) {
      add(path.posix.join(path.posix.dirname(name), other), /\.[cm]?js$/.test(other));
    }
  }
  for (const { name, isScript } of namedFiles(parseYaml(text))) {
    if (!path.isAbsolute(name) && !name.startsWith("inbox/")) add(name, isScript);
  }
  return [...carried].sort();
}
