import path from "node:path";
import { type Disk, moveDurably, writeSynced } from "../../../src/platform/system/disk.js";
import { readBlocks } from "../../../src/platform/system/hash-file.js";

/** Puts a copy of `source` in place whole: a reader, or a power cut, finds the old file or the new. */
export async function placeCopy(disk: Disk, source: string, target: string): Promise<void> {
  const draft = `${source}.placing`;
  await writeSynced(disk, draft, "w", readBlocks(source));
  await moveDurably(disk, draft, path.resolve(target));
}
