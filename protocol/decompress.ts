import { pipeline, Readable } from "node:stream";
import zlib from "node:zlib";
import { messageOf } from "./fault.js";
import { badPack } from "./pack.js";

/** Undoes brotli. When the input is cut, everything that it did carry comes out before the error. */
export async function* decompressed(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let cut: unknown;
  async function* untilCut(): AsyncGenerator<Buffer> {
    try {
      yield* chunks;
    } catch (error) {
      cut = error;
    }
  }
  const options = { finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH, chunkSize: 128 << 10 };
  try {
    yield* pipeline(Readable.from(untilCut(), { objectMode: false }), zlib.createBrotliDecompress(options), () => {});
  } catch (error) {
    throw badPack(`its compression is damaged (${messageOf(error)})`);
  }
  if (cut) throw cut;
}
