import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../../protocol/fault.js";
import { orderFileName, orderLimits } from "../../../../protocol/orders.js";
import { compile } from "../../../../src/pipeline/definition/compile.js";
import { type NamedFile, namedFiles } from "../../../../src/pipeline/definition/named-files.js";
import { listFiles } from "../../../../src/pipeline/files/list.js";
import { vocabulary } from "../../../../src/pipeline/steps/vocabulary.js";
import { isWithin } from "../../../../src/platform/system/disk.js";
import { parseYaml } from "../../../../src/platform/text/yaml.js";
import { type DeployParams, valuesFor, withDefaults } from "../definition.js";

const relativeImport = /\b(?:from|import|require|new URL)\s*\(?\s*["'](\.\.?\/[^"'\n]+)["']/g;

const isFile = (file: string): boolean => fs.statSync(file, { throwIfNoEntry: false })?.isFile() === true;

/** The steps that read files as they come. What they match here is the admin's sample, and no spoke's data. */
function feedsIn(text: string): Set<number> {
  const surroundings = { env: new Proxy({}, { get: () => "" }), secret: () => "" };
  const { steps } = compile("", text, vocabulary({}), surroundings);
  const feeds = steps.filter(({ kind, lookup, options }) => {
    return kind === "read_files" && !lookup && !(options as { reread?: boolean } | undefined)?.reread;
  });
  return new Set(feeds.map(({ index }) => index));
}

/** What the text names, with each spoke's parameters. */
function namedForAny(text: string, params: DeployParams): NamedFile[] {
  const plain = namedFiles(parseYaml(text));
  if (!plain.some(({ scalar }) => String(scalar.value).includes("${"))) return plain;
  const values = [params.shared, ...Object.keys(params.own).map((spoke) => valuesFor(params, spoke))];
  const distinct = new Map(values.map((one) => [JSON.stringify(one), one]));
  return [...distinct.values()].flatMap((one) => namedFiles(parseYaml(withDefaults(text, one))));
}

/**
 * The files that travel with a pipeline, by the names that it gives them: those that it names by a relative path and
 * that lie in its folder, and those that its scripts import. `notes` name those that might be expected to, and do not.
 */
export async function carriedBy(
  text: string,
  folder: string,
  params: DeployParams,
): Promise<{ files: { name: string; source: string }[]; notes: string[] }> {
  const carried = new Map<string, string>();
  function add(root: string, name: string, isScript: boolean): void {
    const source = path.join(root, name);
    if (carried.has(name) || !isFile(source)) return;
    if (!orderFileName.safeParse(name).success) {
      const message = `${name} cannot travel with the pipeline, since it is hidden or outside the pipeline's folder.`;
      throw new Fault("usage", "bad_usage", message, "Move it beside the pipeline, or add --without-files.");
    }
    carried.set(name, source);
    for (const [, other = ""] of isScript ? fs.readFileSync(source, "utf8").matchAll(relativeImport) : []) {
      add(root, path.posix.join(path.posix.dirname(name), other), /\.[cm]?js$/.test(other));
    }
  }

  const own = path.resolve(folder);
  // A pipeline that was tried on a node has its paths relative to that node's directory.
  const roots = path.basename(own) === "pipelines" ? [own, path.dirname(own)] : [own];
  async function find(name: string, isFeed: boolean): Promise<[root: string, name: string][]> {
    if (isFeed) return isFile(path.join(own, name)) ? [[own, name]] : [];
    for (const root of roots) {
      const found = await listFiles(name, root);
      if (found.length > 0) return found.map((file) => [root, path.relative(root, file.path)]);
    }
    return [];
  }

  const named = namedForAny(text, params).filter(({ name }) => !name.startsWith("inbox/") && !name.includes("${"));
  const feeds = named.length > 0 ? feedsIn(text) : new Set();
  const notes = new Set<string>();
  for (const { name, step, isScript } of named) {
    if (!path.isAbsolute(name)) {
      const found = await find(name, feeds.has(step));
      for (const [root, one] of found) add(root, one, isScript);
      const why = feeds.has(step) ? "it is no lookup" : "it is not beside the pipeline";
      if (found.length === 0) notes.add(`${name} does not travel, since ${why}.`);
    } else if (!feeds.has(step) && isWithin(own, name)) {
      notes.add(`${name} does not travel, so each device needs its own. Write ${path.relative(own, name)} to send it.`);
    }
  }
  if (carried.size > orderLimits.files) {
    const message = `The pipeline names ${carried.size} files, and ${orderLimits.files} can travel with it.`;
    throw new Fault("usage", "bad_usage", message, "Put them in fewer files, or `hubward send` them.");
  }
  return {
    files: [...carried.keys()].sort().map((name) => ({ name, source: carried.get(name) as string })),
    notes: [...notes],
  };
}
