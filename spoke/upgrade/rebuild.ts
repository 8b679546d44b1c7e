import fs from "node:fs";
import { codeOf } from "../../protocol/fault.js";
import { plainPackage } from "../../protocol/release/contents.js";
import { withDelta } from "../../protocol/release/delta.js";
import type { Release } from "../../protocol/release/release.js";
import { type Disk, isAbsent } from "../../src/platform/system/disk.js";
import type { Installed } from "./installed.js";
import { writePackage } from "./package-file.js";

/** Makes `file` from a delta and the installed files. False if that does not give the package which was signed. */
export async function rebuild(
  disk: Disk,
  { delta, installed, release }: { delta: string; installed: Installed; release: Release },
  file: string,
  signal?: AbortSignal,
): Promise<boolean> {
  // The delta is only the hub's word, and must not be able to fill the disk.
  async function* bounded(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const block of blocks) {
      signal?.throwIfAborted();
      yield block;
      size += block.length;
      if (size > release.size) return;
    }
  }
  try {
    const sha256 = await withDelta(fs.createReadStream(delta), installed.base(), (contents) =>
      writePackage(disk, file, bounded(plainPackage(contents))),
    );
    return sha256 === release.sha256;
  } catch (error) {
    // An installed file is gone or unreadable.
    if (isAbsent(error) || ["EACCES", "EISDIR"].includes(codeOf(error) ?? "")) return false;
    throw error;
  }
}
