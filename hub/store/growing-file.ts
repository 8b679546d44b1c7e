import { createHash } from "node:crypto";
import fs from "node:fs";
import { type Disk, moveDurably, type WritableFile } from "../../src/platform/system/disk.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";
import { Mutex } from "../../src/platform/system/mutex.js";

const syncEveryBytes = 64 << 20;

/**
 * A file that only grows, hashed as it does. Any number of streams may offer it bytes: they are all sending the
 * same content, so whoever has the next byte writes it, and a stalled stream blocks nobody.
 */
export class GrowingFile {
  length: number;
  #ended = false;
  #hash = createHash("sha256");
  #hashed = 0;
  #handle?: WritableFile;
  #syncing: Promise<void> = Promise.resolve();
  #syncedAt = 0;
  readonly #mutex = new Mutex();

  constructor(
    private readonly disk: Disk,
    public file: string,
  ) {
    this.length = this.#lengthOnDisk();
  }

  /** Takes whatever part of these bytes comes next in the file. */
  offer(offset: number, chunks: Buffer[]): Promise<void> {
    return this.#mutex.run(async () => {
      let known = this.length - offset;
      if (this.#ended || known < 0) return;
      const fresh = chunks.map((chunk) => {
        const rest = chunk.subarray(Math.max(0, known));
        known -= chunk.length;
        return rest;
      });
      if (known < 0) await this.#append(fresh, -known);
    });
  }

  /** Makes what has been written durable, and lets go of the descriptor. */
  rest(): Promise<void> {
    return this.#mutex.run(() => this.#close());
  }

  /** After `rest`. */
  async moveTo(file: string): Promise<void> {
    await moveDurably(this.disk, this.file, file);
    this.file = file;
  }

  /** Refuses any further bytes. */
  end(): Promise<void> {
    this.#ended = true;
    return this.rest();
  }

  /** After `end`. Bytes from before a restart are read back. */
  async digest(onBytes?: (count: number) => void): Promise<string> {
    for await (const block of readBlocks(this.file, this.#hashed)) {
      this.#hash.update(block);
      onBytes?.(block.length);
    }
    return this.#hash.digest("hex");
  }

  async #append(chunks: Buffer[], length: number): Promise<void> {
    this.#handle ??= await this.disk.open(this.file, "a");
    const handle = this.#handle;
    const writing = handle.write(...chunks);
    if (this.#hashed === this.length) {
      for (const chunk of chunks) this.#hash.update(chunk);
      this.#hashed += length;
    }
    try {
      await writing;
    } catch (error) {
      [this.#hash, this.#hashed, this.length] = [createHash("sha256"), 0, this.#lengthOnDisk()];
      throw error;
    }
    this.length += length;
    if (this.length - this.#syncedAt < syncEveryBytes) return;
    // Syncing along the way leaves little for the end. A failure is kept for `#close`: the kernel tells it only once.
    this.#syncedAt = this.length;
    this.#syncing = this.#syncing.then(() => handle.sync());
    this.#syncing.catch(() => {});
  }

  async #close(): Promise<void> {
    const [handle, syncing] = [this.#handle, this.#syncing];
    if (!handle) return;
    [this.#handle, this.#syncing] = [undefined, Promise.resolve()];
    try {
      await syncing;
      await handle.sync();
    } catch (error) {
      // Nothing says which bytes the disk dropped.
      await this.disk.remove(this.file);
      [this.#hash, this.#hashed, this.length] = [createHash("sha256"), 0, 0];
      throw error;
    } finally {
      await handle.close();
    }
  }

  #lengthOnDisk(): number {
    return fs.statSync(this.file, { throwIfNoEntry: false })?.size ?? 0;
  }
}
