import type { Disk, WritableFile } from "../../platform/system/disk.js";

const blockBytes = 1 << 20;
const syncEveryBytes = 32 << 20;

/** Writes files one at a time in large blocks, filling one while the disk takes the other. */
export class BlockWriter {
  /** Bytes taken since `open`. */
  length = 0;
  #blocks: [Buffer, Buffer] = [Buffer.allocUnsafe(blockBytes), Buffer.allocUnsafe(blockBytes)];
  #filled = 0;
  #handle?: WritableFile;
  #writing: Promise<unknown> = Promise.resolve();
  #syncing: Promise<unknown> = Promise.resolve();
  #durable = true;

  constructor(private readonly disk: Disk) {}

  /** A file that is not `durable` is scratch, and is never synced. */
  async open(file: string, flags: "wx" | "a", durable = true): Promise<void> {
    this.#handle = await this.disk.open(file, flags);
    [this.length, this.#filled, this.#durable] = [0, 0, durable];
  }

  /** Copies the chunk, so its buffer may be reused. */
  async write(chunk: Buffer): Promise<void> {
    for (let at = 0; at < chunk.length; ) {
      const copied = chunk.copy(this.#blocks[0], this.#filled, at);
      at += copied;
      this.#filled += copied;
      this.length += copied;
      if (this.#filled === blockBytes) await this.#flush();
    }
  }

  async finish(): Promise<void> {
    await this.#flush();
    await Promise.all([this.#writing, this.#syncing]);
    if (this.#durable) await this.#handle?.sync();
    await this.#release();
  }

  /** Lets go of an unfinished file. It does nothing after `finish`. */
  async abandon(): Promise<void> {
    await Promise.allSettled([this.#writing, this.#syncing]);
    await this.#release().catch(() => {});
  }

  async #release(): Promise<void> {
    const handle = this.#handle;
    [this.#handle, this.#writing, this.#syncing] = [undefined, Promise.resolve(), Promise.resolve()];
    await handle?.close();
  }

  async #flush(): Promise<void> {
    const [handle, [full, spare]] = [this.#handle, this.#blocks];
    if (!handle || this.#filled === 0) return;
    await this.#writing;
    this.#writing = handle.write(full.subarray(0, this.#filled));
    [this.#blocks, this.#filled] = [[spare, full], 0];
    // Syncing along the way keeps progress honest on a slow drive, and leaves little for the end.
    if (this.#durable && this.length % syncEveryBytes === 0) {
      await this.#syncing;
      this.#syncing = this.#writing.then(() => handle.sync());
    }
    // Both are awaited before the file counts as written.
    for (const work of [this.#writing, this.#syncing]) work.catch(() => {});
  }
}
