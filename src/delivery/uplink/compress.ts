import fs from "node:fs";
import { finished } from "node:stream/promises";
import zlib from "node:zlib";
import type { ArtifactFiles, Part } from "../files.js";

/**
 * Brotli's quality by the link's bytes a second: the best that still keeps the link full on a small CPU.
 * Above the last, compressing is slower than sending.
 */
const efforts = [
  { upTo: 30e3, quality: 10 },
  { upTo: 4e6, quality: 5 },
  { upTo: 8e6, quality: 2 },
];
const unknownRate = 1e6;
const samples = { count: 8, bytes: 4096 };
const leastSaving = 0.05;

/** How small a few samples from across the parts get, as a share of their size. */
function sampledRatio(files: ArtifactFiles, parts: Part[]): number {
  const sample = Buffer.allocUnsafe(samples.count * samples.bytes);
  let filled = 0;
  for (let index = 0; index < samples.count; index++) {
    const place = (index * parts.length) / samples.count;
    const part = parts[Math.floor(place)];
    if (!part) break;
    // Samples that overlapped would seem to compress.
    const length = Math.min(samples.bytes, Math.floor(part.length * Math.min(1, parts.length / samples.count)));
    try {
      const file = fs.openSync(files.fileOf(part.row.path), "r");
      try {
        filled += fs.readSync(file, sample, filled, length, part.offset + Math.floor((place % 1) * part.length));
      } finally {
        fs.closeSync(file);
      }
    } catch {
      // The file's trouble is recorded when it is opened for sending.
    }
  }
  return filled === 0 ? 1 : zlib.deflateRawSync(sample.subarray(0, filled), { level: 1 }).length / filled;
}

/** The quality to compress a pack of `packBytes` with, or `undefined` for none. */
export function qualityFor(
  files: ArtifactFiles,
  parts: Part[],
  packBytes: number,
  rate = unknownRate,
): number | undefined {
  const quality = efforts.find(({ upTo }) => rate <= upTo)?.quality;
  if (quality === undefined) return undefined;
  // The rest of a pack is ledger text and padding, which always shrinks.
  const content = parts.reduce((sum, { length }) => sum + length, 0);
  const expected = content * Math.min(1, sampledRatio(files, parts)) + (packBytes - content) / 4;
  return expected < packBytes * (1 - leastSaving) ? quality : undefined;
}

/** Joins small chunks into blocks, and passes large ones on as they are. A block is valid until the next. */
export async function* inBlocks(chunks: AsyncIterable<Buffer>, size: number): AsyncGenerator<Buffer> {
  const block = Buffer.allocUnsafe(size);
  let filled = 0;
  for await (const chunk of chunks) {
    if (filled > 0 && filled + chunk.length > size) {
      yield block.subarray(0, filled);
      filled = 0;
    }
    if (chunk.length >= size) yield chunk;
    else filled += chunk.copy(block, filled);
  }
  if (filled > 0) yield block.subarray(0, filled);
}

/** One brotli stream, flushed after each block so that a cut loses no more than the block that it falls in. */
export async function* compressed(
  blocks: AsyncIterable<Buffer>,
  quality: number,
  sizeHint: number,
): AsyncGenerator<Buffer> {
  const { constants } = zlib;
  const brotli = zlib.createBrotliCompress({
    flush: constants.BROTLI_OPERATION_FLUSH,
    chunkSize: 64 << 10,
    params: {
      [constants.BROTLI_PARAM_QUALITY]: quality,
      // The window is what either side holds in memory for each request.
      [constants.BROTLI_PARAM_LGWIN]: Math.min(21, Math.max(16, Math.ceil(Math.log2(sizeHint)))),
      [constants.BROTLI_PARAM_SIZE_HINT]: sizeHint,
    },
  });
  const output: Buffer[] = [];
  brotli.on("data", (chunk: Buffer) => output.push(chunk));
  const ended = finished(brotli);
  ended.catch(() => {});
  try {
    for await (const block of blocks) {
      await Promise.race([new Promise((resolve) => brotli.write(block, resolve)), ended]);
      yield Buffer.concat(output.splice(0));
    }
    brotli.end();
    await ended;
    yield Buffer.concat(output);
  } finally {
    brotli.destroy();
  }
}
