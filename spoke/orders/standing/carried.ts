// Where the scripts and lookups of a deployed pipeline are kept. Each version has its own, so none changes under a run.
import fs from "node:fs";
import path from "node:path";
import { tagOf } from "../../../protocol/notices.js";
import type { OrderFile } from "../../../protocol/orders.js";
import { namedFiles } from "../../../src/pipeline/definition/named-files.js";
import type { BaseNode } from "../../../src/platform/module.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import { parseYaml } from "../../../src/platform/text/yaml.js";
import { orderFolders } from "../folders.js";
import type { Given, Place } from "../kind.js";

/** Longer than a run lasts, or waits for its retry, with the version that it began with. */
const keptAfterUseMs = 86_400_000;

/** A table is kept by its own hash, so that it counts as read while it stays the same. Scripts stay beside their imports. */
function folderFor(file: OrderFile, all: OrderFile[], withScripts: boolean): string {
  return `${orderFolders.carried}/${withScripts ? tagOf(JSON.stringify(all)) : file.sha256.slice(0, 16)}`;
}

/** The order's text with the files' places on this device, and each of those places, relative to its directory. */
export function localised({ text, files = [] }: Given): { text: string; places: (OrderFile & { place: string })[] } {
  if (files.length === 0) return { text, places: [] };
  const places = new Map<string, OrderFile>();
  let local = text;
  // From the end, and in the text itself, so that a mistake is still reported on the admin's own line.
  for (const { name, isScript, scalar } of namedFiles(parseYaml(text)).reverse()) {
    const file = files.find((one) => one.name === name);
    if (!file || !scalar.range) continue;
    const folder = folderFor(file, files, isScript);
    for (const one of isScript ? files : [file]) places.set(`${folder}/${one.name}`, one);
    local = local.slice(0, scalar.range[0]) + JSON.stringify(`${folder}/${name}`) + local.slice(scalar.range[1]);
  }
  return { text: local, places: [...places].map(([place, file]) => ({ ...file, place })) };
}

/** The places that a file of a version in force may have. */
export function placesOf(dir: string, { files = [] }: Given): Place[] {
  return files.flatMap((one) =>
    [false, true].map((withScripts) => {
      return { sha256: one.sha256, file: path.join(dir, folderFor(one, files, withScripts), one.name) };
    }),
  );
}

/** Deletes what no version in force has named for a day. */
export class CarriedSweeper {
  readonly #unusedSince = new Map<string, number>();

  constructor(private readonly node: BaseNode) {}

  async sweep(texts: string[]): Promise<void> {
    const { dir, system, url } = this.node;
    const root = path.join(dir, orderFolders.carried);
    for (const name of (await unlessAbsent(fs.promises.readdir(root))) ?? []) {
      const since = this.#unusedSince.get(name) ?? system.clock.elapsed();
      this.#unusedSince.delete(name);
      if (texts.some((text) => text.includes(`${orderFolders.carried}/${name}/`))) continue;
      // With no daemon, no run outlasts its command.
      if (url && system.clock.elapsed() - since < keptAfterUseMs) this.#unusedSince.set(name, since);
      else await system.disk.remove(path.join(root, name));
    }
  }
}
