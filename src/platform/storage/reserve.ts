import fs from "node:fs";
import path from "node:path";
import type { Disk } from "../system/disk.js";

const blockBytes = 64 << 10;
/** Room for SQLite's log to reach the size at which it starts over. */
const mostBytes = 5 << 20;
const exhaustedBytes = 256 << 10;

/**
 * A file that only takes up space, and is deleted when something else has filled the disk. The state can then still
 * record the receipts and deletions that make room.
 */
export class Reserve {
  readonly #file: string;
  readonly #blocks: number;
  #isHeld: boolean;

  constructor(
    private readonly dir: string,
    private readonly disk: Disk,
    private readonly minFree: number,
  ) {
    this.#file = path.join(dir, "work", "reserve");
    this.#blocks = minFree === 0 ? 0 : Math.floor(Math.min(mostBytes, disk.space(dir).total / 16) / blockBytes);
    this.#isHeld = fs.existsSync(this.#file);
  }

  /** Its size while it is spent. */
  get owed(): number {
    return this.#isHeld ? 0 : this.#blocks * blockBytes;
  }

  isDue(): boolean {
    const { free } = this.disk.space(this.dir);
    return this.#isHeld ? free < exhaustedBytes : this.owed > 0 && free > this.owed + this.minFree + 2 * exhaustedBytes;
  }

  /** Spends it on a disk that has run out, and takes it back once there is room. */
  async adjust(): Promise<void> {
    if (!this.isDue()) return;
    this.#isHeld =
      !this.#isHeld &&
      (await this.#take().then(
        () => true,
        () => false,
      ));
    if (!this.#isHeld) await this.disk.remove(this.#file);
  }

  async #take(): Promise<void> {
    const file = await this.disk.open(this.#file, "w");
    await file.write(...Array<Buffer>(this.#blocks).fill(Buffer.alloc(blockBytes))).finally(() => file.close());
  }
}
