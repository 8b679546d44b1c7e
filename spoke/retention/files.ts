import path from "node:path";
import type { OutboxRow } from "../../src/delivery/schema.js";
import type { SpokeNode } from "../node.js";

/** Deletes artifacts' files, and returns how many. Other content under a name is a new artifact, and stays. */
export function deleteFiles(
  { delivery: { files }, system: { disk } }: SpokeNode,
  rows: Pick<OutboxRow, "path" | "fingerprint">[],
): Promise<number> {
  return files.publishing.run(async () => {
    let deleted = 0;
    for (const row of rows) {
      if (!files.isUnchanged(row)) continue;
      await files.touch(row.path, (file) => disk.unlink(file));
      deleted++;
      // Only empty folders such as `2026/03/01`. Other programs may count on the folders that they write to.
      let folder = path.dirname(row.path);
      while (/(^|\/)\d{4}(\/\d\d){0,3}$/.test(folder) && disk.removeIfEmpty(files.fileOf(folder))) {
        folder = path.dirname(folder);
      }
    }
    return deleted;
  });
}
