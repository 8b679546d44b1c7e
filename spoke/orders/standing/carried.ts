// Where the scripts and lookups of a deployed pipeline are kept. Each version has its own, so none changes under a run.
import fs from "node:fs";
import path from "node:path";
import { tagOf } from "../../../protocol/notices.js";
import type { OrderFile } from "../../../protocol/orders.js";
import { namedAmong, namedFiles } from "../../../src/pipeline/definition/named-files.js";
import type { BaseNode } from "../../../src/platform/module.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import { parseYaml } from "../../../src/platform/text/yaml.js";
import { orderFolders } from "../folders.js";
import type { Given, Place } from "../kind.js";

/** Longer than a run lasts, or waits for its retry, with the version that it began with. */
const keptAfterUseMs = 86_400_000;

/** Files that are read together are kept by their own hashes, so that a table counts as read while it stays the same. */
function folderFor(files: OrderFile[]): string {
  return `${orderFolders.carried}/${tagOf(JSON.stringify(files.map(({ name, sha256 }) => [name, sha256])))}`;
}

/** The order's text with the files' places on this device, and each of those places, relative to its directory. */
export function localised({ text, files = [] }: Given): { text: string; places: (OrderFile & { place: string })[] } {
  if (files.length === 0) return { text, places: [] };
  const places = new Map<string, OrderFile>();
  let local = text;
  // From the end, and in the text itself, so that a mistake is still reported on the admin's own line.
  for (const named of namedFiles(parseYaml(text)).reverse()) {
    const { range, value } = named.scalar;
    const own = namedAmong(named, files);
    if (own.length === 0 || !range) continue;
    // Scripts stay beside their imports.
    const together = named.isScript ? files : own;
    const folder = folderFor(together);
    for (const one of together) places.set(`${folder}/${one.name}`, one);
    local = local.slice(0, range[0]) + JSON.stringify(path.posix.join(folder, String(value))) + local.slice(range[1]);
  }
  return { text: local, places: [...places].map(([place, file]) => ({ ...file, place })) };
}

/** The places that a file of a version in force may have. */
export function placesOf(dir: string, { text, files = [] }: Given): Place[] {
  const named = text.match(new RegExp(`${orderFolders.carried}/[\\w-]+`, "g")) ?? [];
  return files.flatMap((one) =>
    [...named, folderFor([one]), folderFor(files)].map((folder) => {
      return { sha256: one.sha256, file: path.join(dir, folder, one.name) };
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
