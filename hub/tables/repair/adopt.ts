import fs from "node:fs";
import path from "node:path";
import { dataFolder, workFolder } from "../../../src/platform/folders.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import { fileProblem, readBlocks } from "../../../src/platform/system/hash-file.js";
import { plural } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { Copies } from "../../records/copies.js";
import type { Db } from "../../records/db.js";
import { gapPages } from "../../records/gaps.js";

/**
 * Commits the files in the store that ledgers declare and the state does not know, as after the state alone was
 * restored. Returns how many.
 */
export async function adoptFiles(node: HubNode, signal: AbortSignal): Promise<number> {
  const { store, system, db, committer } = node;
  const copy = path.join(workFolder(node.dir), "adopting");

  let adopted = 0;
  for await (const page of gapPages(db, ["missing", "lost"])) {
    for (const { spoke_id: spoke, path, sha256, size, epoch, seq } of page) {
      if (signal.aborted) return adopted;
      const found = await store.localFile(`data/${spoke}/${path}`);
      if (await fileProblem(found, sha256)) continue;
      const file = await system.disk.open(copy, "w");
      try {
        for await (const block of readBlocks(found)) await file.write(block);
        await file.sync();
      } finally {
        await file.close();
      }
      const arrivals = [{ path, sha256, size, epoch, seq, content: { file: copy } }];
      const [result] = await committer.commit({ spoke, route: "repair", arrivals });
      if (result?.outcome === "committed") adopted++;
    }
  }
  return adopted;
}

/** A sentence for each folder in `data/` with files that no ledger here declares, and that cannot be checked. */
export async function describeUndeclared({ dir, db, committer }: HubNode): Promise<string[]> {
  const sentences: string[] = [];
  for (const entry of await fs.promises.readdir(dataFolder(dir), { withFileTypes: true })) {
    if (!entry.isDirectory()) continue;
    const [spoke, folder] = [entry.name, path.join(dataFolder(dir), entry.name)];
    const isUndeclared = async (state: Db, file: string): Promise<boolean> =>
      (await Copies.of(state, spoke, [file])).on(file).length === 0;
    let [count, example] = [0, ""];
    for await (const file of filesBelow(folder)) {
      const own = path.relative(folder, file);
      // A commit may be under way, so a file that looks unknown is asked for again after it.
      if (
        !(await isUndeclared(db, own)) ||
        !(await committer.withSpokeLock(spoke, (state) => isUndeclared(state, own)))
      )
        continue;
      count++;
      example ||= own;
    }
    if (count === 0) continue;
    sentences.push(
      `Left ${plural(count, "file")} in data/${spoke}/ that no ledger here declares, such as ${example}. ` +
        "Its spoke declares them at its next contact. If that device is gone, copy them into data/ on its successor.",
    );
  }
  return sentences;
}

async function* filesBelow(folder: string): AsyncGenerator<string> {
  for (const entry of (await unlessAbsent(fs.promises.readdir(folder, { withFileTypes: true }))) ?? []) {
    const file = path.join(folder, entry.name);
    if (entry.isDirectory()) yield* filesBelow(file);
    else yield file;
  }
}
