import fs from "node:fs";
import path from "node:path";
import type { Seal } from "../../protocol/bundle/seal.js";
import { messageOf } from "../../protocol/fault.js";
import { onDriveAs } from "../../protocol/order-files.js";
import type { Downloads } from "../../src/delivery/downloads.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";

/** Copies the files that orders wait for from beside an ack. Returns a warning for each that is there and is no good. */
export async function takeOrderFiles(downloads: Downloads, folder: string, seal?: Seal): Promise<string[]> {
  const warnings: string[] = [];
  for (const file of downloads.missing) {
    const { name, through } = onDriveAs(file.sha256, seal);
    const source = path.join(folder, name);
    if (!fs.lstatSync(source, { throwIfNoEntry: false })?.isFile()) continue;
    const problem = await downloads.copy(file, through(readBlocks(source))).then(
      (isHere) => (isHere ? undefined : "it is not the file that the hub signed"),
      (error: unknown) => messageOf(error),
    );
    if (problem) warnings.push(`${name} was not taken: ${problem}. Its order waits for the link or the next drive.`);
  }
  return warnings;
}
