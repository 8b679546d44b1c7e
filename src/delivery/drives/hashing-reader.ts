import { createHash } from "node:crypto";
import fs from "node:fs";
import { Worker } from "node:worker_threads";
import { codeOf } from "../../../protocol/fault.js";

const blockBytes = 1 << 20;
const blockCount = 4;
/** A smaller file is hashed sooner than a thread starts. */
const threadWorthyBytes = 16 << 20;

const threadScript = `
  const { parentPort, workerData } = require("node:worker_threads");
  const { createHash } = require("node:crypto");
  let hash = createHash("sha256");
  parentPort.on("message", (span) => {
    if (span) return hash.update(new Uint8Array(workerData, ...span)), parentPort.postMessage("");
    parentPort.postMessage(hash.digest("hex"));
    hash = createHash("sha256");
  });`;

type Growable = new (bytes: number, options: { maxByteLength: number }) => SharedArrayBuffer;

/** Past the page cache where the filesystem allows it, so that the drive itself answers. */
async function openUncached(file: string, probe: Buffer): Promise<fs.promises.FileHandle> {
  let handle: fs.promises.FileHandle | undefined;
  try {
    handle = await fs.promises.open(file, fs.constants.O_RDONLY | fs.constants.O_DIRECT);
    await handle.read(probe, 0, 4096, 0);
    return handle;
  } catch (error) {
    await handle?.close();
    if (codeOf(error) !== "EINVAL") throw error;
    return fs.promises.open(file, "r");
  }
}

/** Reads a drive's files one at a time, while another core hashes the very bytes that it hands out. */
export class HashingReader {
  /** Of the last file that was read to its end. */
  sha256 = "";
  // V8 gives a growable buffer pages of its own, and direct reads need that alignment.
  readonly #shared = new (SharedArrayBuffer as Growable)(blockCount * blockBytes, {
    maxByteLength: blockCount * blockBytes,
  });
  readonly #waiting: { resolve(answer: string): void; reject(error: unknown): void }[] = [];
  #thread?: Worker;
  #failure?: unknown;

  /** Each block is valid only until the next is asked for. */
  async *read(file: string, uncached = false): AsyncGenerator<Buffer> {
    this.sha256 = "";
    const blockAt = (turn: number): Buffer => Buffer.from(this.#shared, (turn % blockCount) * blockBytes, blockBytes);
    const handle = await (uncached ? openUncached(file, blockAt(0)) : fs.promises.open(file, "r"));
    const hashed: Promise<unknown>[] = [];
    const fill = (turn: number, at: number): Promise<Buffer> => {
      const filling = Promise.resolve(hashed[turn % blockCount]).then(async () => {
        const { buffer, bytesRead } = await handle.read(blockAt(turn), 0, blockBytes, at);
        return buffer.subarray(0, bytesRead);
      });
      filling.catch(() => {}); // It is awaited later.
      return filling;
    };
    let next: Promise<Buffer> | undefined = fill(0, 0);
    try {
      const { size } = await handle.stat();
      const inline = size < threadWorthyBytes ? createHash("sha256") : undefined;
      for (let turn = 0, at = 0; next; turn++) {
        const block: Buffer = await next;
        at += block.length;
        next = block.length > 0 && at < size ? fill(turn + 1, at) : undefined;
        if (inline) inline.update(block);
        else hashed[turn % blockCount] = this.#ask([block.byteOffset, block.length]);
        yield block;
      }
      this.sha256 = inline?.digest("hex") ?? (await this.#ask(null));
    } finally {
      await Promise.allSettled([next, this.sha256 === "" && hashed.length > 0 && this.#ask(null)]);
      await handle.close();
    }
  }

  async close(): Promise<void> {
    await this.#thread?.terminate();
  }

  #ask(span: [offset: number, length: number] | null): Promise<string> {
    this.#thread ??= new Worker(threadScript, { eval: true, workerData: this.#shared, execArgv: [] })
      .on("message", (answer: string) => this.#waiting.shift()?.resolve(answer))
      .on("error", (error) => {
        this.#failure = error;
        for (const { reject } of this.#waiting.splice(0)) reject(error);
      });
    this.#thread.postMessage(span);
    const answer = new Promise<string>((resolve, reject) =>
      this.#failure ? reject(this.#failure) : this.#waiting.push({ resolve, reject }),
    );
    answer.catch(() => {});
    return answer;
  }
}
