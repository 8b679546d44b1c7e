import { createHash } from "node:crypto";
import fs from "node:fs";
import { messageOf } from "../../../protocol/fault.js";
import { isAbsent } from "./disk.js";

const blockBytes = 1 << 20;

/** Reads a byte range through two reused buffers: each block is valid only until the next is asked for. */
export async function* readBlocks(file: string, start = 0, end = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
  const handle = await fs.promises.open(file, "r");
  try {
    const last = Math.min(end, (await handle.stat()).size);
    const size = Math.max(0, Math.min(blockBytes, last - start));
    let [current, spare] = [Buffer.allocUnsafe(size), Buffer.allocUnsafe(size)];
    const read = (buffer: Buffer, at: number): Promise<fs.promises.FileReadResult<Buffer>> => {
      const reading = handle.read(buffer, 0, Math.max(0, Math.min(size, last - at)), at);
      reading.catch(() => {}); // It is awaited later, or abandoned with the loop.
      return reading;
    };
    for (let at = start, next = read(current, at); at < last; [current, spare] = [spare, current]) {
      const { bytesRead } = await next;
      if (bytesRead === 0) return;
      at += bytesRead;
      if (at < last) next = read(spare, at);
      yield current.subarray(0, bytesRead);
    }
  } finally {
    await handle.close();
  }
}

export async function hashFile(
  file: string,
  onBytes?: (count: number) => void,
): Promise<{ sha256: string; size: number }> {
  const hash = createHash("sha256");
  let size = 0;
  for await (const block of readBlocks(file)) {
    hash.update(block);
    size += block.length;
    onBytes?.(block.length);
  }
  return { sha256: hash.digest("hex"), size };
}

/** A sentence on what is wrong with a file that should have this hash, if anything is. */
export async function fileProblem(
  file: string,
  sha256: string,
  onBytes?: (count: number) => void,
): Promise<string | undefined> {
  try {
    const found = await hashFile(file, onBytes);
    return found.sha256 === sha256 ? undefined : `Its SHA-256 is ${found.sha256}, and should be ${sha256}.`;
  } catch (error) {
    return isAbsent(error) ? "The file is gone." : `It cannot be read: ${messageOf(error)}.`;
  }
}
