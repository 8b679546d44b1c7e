import fs from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { sha256 } from "../../../protocol/crypto.js";
import { codeOf, messageOf } from "../../../protocol/fault.js";
import { badFile } from "../../table/formats/format.js";

export const headBytes = 1024;
const tailBytes = 4096;
const chunkBytes = 512 * 1024;

/** Identifies the first `offset` bytes of some content, whatever its file's name, inode or compression. */
export interface Fingerprint {
  offset: number;
  head: string;
  tail: string;
}

export const digest = (bytes: Uint8Array): string => sha256(bytes).slice(0, 32);

export async function* decode(chunks: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<Buffer> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  for await (const chunk of chunks) yield Buffer.from(decoder.decode(chunk, { stream: true }));
}

/** An open file's content: unzipped, and as UTF-8. Offsets count those bytes. A rename in mid-read changes nothing. */
export class Content {
  /** The last bytes that were passed, from which a fingerprint is taken without reading them again. */
  #recent: { start: number; bytes: Buffer }[] = [];

  private constructor(
    private readonly handle: fs.promises.FileHandle,
    readonly stat: fs.Stats,
    readonly zipped: boolean,
    private readonly encoding?: string,
  ) {}

  head: Buffer = Buffer.alloc(0);

  static async open(file: string, encoding?: string): Promise<Content> {
    const handle = await fs.promises.open(file);
    const content = new Content(handle, await handle.stat(), /\.gz$/i.test(file), encoding);
    try {
      content.head = await content.#range(0, headBytes);
      return content;
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  close(): Promise<void> {
    return this.handle.close();
  }

  async startsWith({ offset, head, tail }: Fingerprint): Promise<boolean> {
    if (digest(this.head.subarray(0, offset)) !== head) return false;
    const start = Math.max(0, offset - tailBytes);
    const bytes = await this.#range(start, offset);
    return bytes.length === offset - start && digest(bytes) === tail;
  }

  async fingerprint(offset: number): Promise<Fingerprint> {
    const start = Math.max(0, offset - tailBytes);
    this.#recent = this.#recent.filter((chunk) => chunk.start + chunk.bytes.length > start);
    const parts = this.#recent.map((chunk) =>
      chunk.bytes.subarray(Math.max(0, start - chunk.start), Math.max(0, offset - chunk.start)),
    );
    const kept = Buffer.concat(parts);
    const tail = kept.length === offset - start ? kept : await this.#range(start, offset);
    return { offset, head: digest(this.head.subarray(0, offset)), tail: digest(tail) };
  }

  /** Up to the size that the file had when it was opened. */
  async *from(offset: number): AsyncGenerator<Buffer> {
    let start = offset;
    const chunks = this.#stream(offset, chunkBytes);
    try {
      for (let next = await chunks.next(); !next.done; ) {
        const bytes = next.value;
        // The disk works on the next chunk while this one is parsed. An error waits for its turn.
        const ahead = chunks.next();
        ahead.catch(() => {});
        this.#recent.push({ start, bytes });
        start += bytes.length;
        yield bytes;
        next = await ahead;
      }
    } finally {
      await chunks.return(undefined);
    }
  }

  /** The bytes from `start` until before `end`. */
  async *between(start: number, end: number): AsyncGenerator<Buffer> {
    let left = end - start;
    for await (const bytes of this.#stream(start, chunkBytes)) {
      if (left > 0) yield bytes.subarray(0, left);
      left -= bytes.length;
      if (left <= 0) return;
    }
  }

  async #range(start: number, end: number): Promise<Buffer> {
    const parts: Buffer[] = [];
    let length = 0;
    for await (const bytes of this.#stream(start, 65_536)) {
      parts.push(bytes);
      length += bytes.length;
      if (length >= end - start) break;
    }
    return Buffer.concat(parts).subarray(0, end - start);
  }

  async *#raw(start: number, size: number): AsyncGenerator<Buffer> {
    for (let at = start; at < this.stat.size; ) {
      const buffer = Buffer.allocUnsafe(Math.min(size, this.stat.size - at));
      const { bytesRead } = await this.handle.read(buffer, 0, buffer.length, at);
      if (bytesRead === 0) return;
      at += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }

  async *#stream(start: number, size: number): AsyncGenerator<Buffer> {
    if (!this.zipped && !this.encoding) return yield* this.#raw(start, size);
    let chunks: AsyncIterable<Buffer> = this.#raw(0, size);
    if (this.zipped) chunks = pipeline(chunks, createGunzip({ chunkSize: size }), () => {});
    if (this.encoding) chunks = decode(chunks, this.encoding);
    let skip = start;
    try {
      for await (const chunk of chunks) {
        if (skip < chunk.length) yield chunk.subarray(skip);
        skip = Math.max(0, skip - chunk.length);
      }
    } catch (error) {
      const code = codeOf(error) ?? "";
      if (code.startsWith("Z_"))
        throw badFile(
          "bad_gzip",
          `It is not a complete gzip file: ${messageOf(error)}.`,
          "Replace it with a complete copy.",
        );
      throw code.includes("ENCODING")
        ? badFile("bad_encoding", `It is not ${this.encoding} text.`, "Correct `encoding`.")
        : error;
    }
  }
}
