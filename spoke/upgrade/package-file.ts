import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { Disk } from "../../src/platform/system/disk.js";
import { formatBytes } from "../../src/platform/text/format.js";
import { refusal } from "./handover.js";

const gatheredBytes = 1 << 20;
/** For the spoke's own writes meanwhile. */
const spareBytes = 16 << 20;

export function needRoom(disk: Disk, folder: string, bytes: number): void {
  const { free } = disk.space(folder);
  if (free >= bytes + spareBytes) return;
  throw refusal(`The upgrade needs ${formatBytes(bytes + spareBytes)} in ${folder}, and ${formatBytes(free)} is free.`);
}

/** Writes a new, synced file that only its owner can read, and gives its hash. */
export async function writePackage(disk: Disk, file: string, blocks: AsyncIterable<Buffer>): Promise<string> {
  fs.rmSync(file, { force: true });
  const handle = await disk.open(file, "wx", 0o600);
  const hash = createHash("sha256");
  // A package is mostly small blocks.
  const gathered = Buffer.allocUnsafe(gatheredBytes);
  let filled = 0;
  try {
    for await (const block of blocks) {
      hash.update(block);
      for (let done = 0; done < block.length; ) {
        const copied = block.copy(gathered, filled, done);
        done += copied;
        filled = (filled + copied) % gatheredBytes;
        if (filled === 0) await handle.write(gathered);
      }
    }
    await handle.write(gathered.subarray(0, filled));
    await handle.sync();
  } finally {
    await handle.close();
  }
  await disk.sync(path.dirname(file));
  return hash.digest("hex");
}
