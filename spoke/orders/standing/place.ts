import path from "node:path";
import { type Disk, moveDurably } from "../../../src/platform/system/disk.js";
import { readBlocks } from "../../../src/platform/system/hash-file.js";

/** Puts a copy of `source` in place whole: a reader, or a power cut, finds the old file or the new. */
export async function placeCopy(disk: Disk, source: string, target: string): Promise<void> {
  const draft = `${source}.placing`;
  const handle = await disk.open(draft, "w");
  try {
    for await (const block of readBlocks(source)) await handle.write(block);
    await handle.sync();
  } finally {
    await handle.close();
  }
  await moveDurably(disk, draft, path.resolve(target));
}
