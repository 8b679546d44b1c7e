import { promisify } from "node:util";
import zlib from "node:zlib";
import type { ZSTDDecoder } from "zstddec";
import { codeOf, Fault } from "../../../protocol/fault.js";
import { badRequest } from "../../platform/http/api.js";
import { bodyOf, tooLarge } from "../../platform/http/body.js";
import type { ApiContext } from "../../platform/http/context.js";
import { Mutex } from "../../platform/system/mutex.js";
import { Spares } from "./spares.js";

const gunzip = promisify(zlib.gunzip);
let zstd: Promise<ZSTDDecoder> | undefined;

async function unzstd(bytes: Buffer, limit: number): Promise<Buffer> {
  zstd ??= import("zstddec").then(async ({ ZSTDDecoder }) => {
    const decoder = new ZSTDDecoder();
    await decoder.init();
    return decoder;
  });
  // The decoder gives nothing for any failure.
  const { buffer, byteOffset, length } = (await zstd).decode(bytes, limit);
  if (length === 0) throw badRequest(`the zstd body is damaged, empty, or over ${limit} bytes once decompressed`);
  return Buffer.from(buffer, byteOffset, length);
}

/** Compression is known by its first bytes, as in Arc. Snappy has none of its own. */
async function decompress(bytes: Buffer, encoding: string, limit: number, isSnappy: boolean): Promise<Buffer> {
  const magic = bytes.toString("hex", 0, 4);
  if (magic === "28b52ffd") return unzstd(bytes, limit);
  if (!magic.startsWith("1f8b")) {
    if (isSnappy && bytes.length > 0) return (await import("../telemetry/snappy.js")).unsnappy(bytes, limit);
    if (bytes.length === 0 || /^(identity|utf-?8|)$/i.test(encoding)) return bytes;
    throw badRequest(`its Content-Encoding is ${encoding}, but the body is neither gzip nor zstd`);
  }
  return gunzip(bytes, { maxOutputLength: limit, chunkSize: 256 * 1024 }).catch((error: unknown) => {
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE"
      ? tooLarge(limit)
      : badRequest("the gzip body is damaged or cut short");
  });
}

/** Reads bodies, and bounds the memory of all the writes in progress together. */
export class Bodies {
  readonly #decompressing = new Mutex();
  readonly #spares = new Spares();
  #heldBytes = 0;

  constructor(private readonly limit: number) {}

  /** `store` gets the decompressed body, which counts as held until it returns and is then written over. */
  async use<T>(c: ApiContext, store: (body: Buffer) => Promise<T>, isSnappy = false): Promise<T> {
    const { limit } = this;
    if (Number(c.req.header("content-length")) > limit) throw tooLarge(limit);
    let held = 0;
    const hold = (bytes: Buffer): Buffer => {
      held += bytes.length;
      this.#heldBytes += bytes.length;
      if (this.#heldBytes <= limit * 3 || held === this.#heldBytes) return bytes;
      const details = { retry_after: 1 };
      throw new Fault("busy", "too_many_writes", "Too many writes are in progress.", "Send it again.", { details });
    };
    async function* chunks(): AsyncGenerator<Buffer> {
      for await (const chunk of bodyOf(c)) {
        hold(chunk);
        if (held > limit) throw tooLarge(limit);
        yield chunk;
      }
    }
    try {
      return await this.#spares.joined(chunks(), async (sent) => {
        const body = await this.#decompressing.run(async () => {
          const plain = await decompress(sent, c.req.header("content-encoding") ?? "", limit, isSnappy);
          return plain === sent ? plain : hold(plain);
        });
        return store(body);
      });
    } finally {
      this.#heldBytes -= held;
    }
  }
}
