import { hashFile, readBlocks } from "../platform/system/hash-file.js";

const leastBlockBytes = 64 << 10;

/** A large new file on its way into the ledger. A link that has nothing else to do can send its start meanwhile. */
export class Hashing {
  /** Set by the one attempt to send it early. */
  isTaken = false;
  isOver = false;
  /** Stays unset if the file could not be read, or changed meanwhile. */
  sha256?: string;
  #hashed = 0;
  #moved = (): void => {};

  constructor(
    readonly path: string,
    readonly size: number,
    private readonly file: string,
  ) {}

  async run(isUnchanged: () => boolean, hash = hashFile): Promise<string> {
    try {
      const { sha256 } = await hash(this.file, (count) => {
        this.#hashed += count;
        this.#moved();
      });
      if (isUnchanged()) this.sha256 = sha256;
      return sha256;
    } finally {
      this.isOver = true;
      this.#moved();
    }
  }

  /**
   * The file's start, for as long as the hashing lasts. It never overtakes that, so that the link is never silent for
   * long, and a slow link never holds the hashing up. A block is valid until the next.
   */
  async *blocks(): AsyncGenerator<Buffer> {
    let given = 0;
    try {
      for await (const block of readBlocks(this.file, 0, this.size)) {
        // Until the link has shown its speed, a whole block could take it minutes.
        const step = Math.max(leastBlockBytes, given);
        for (let at = 0; at < block.length; at += step) {
          await this.#until(() => this.#hashed > given);
          if (this.isOver) return;
          const piece = block.subarray(at, at + step);
          yield piece;
          given += piece.length;
        }
      }
    } catch {
      // The file's trouble is recorded by whoever hashes it.
    }
    await this.#until(() => false);
  }

  async #until(isReady: () => boolean): Promise<void> {
    while (!this.isOver && !isReady()) {
      await new Promise<void>((resolve) => {
        this.#moved = resolve;
      });
    }
  }
}
