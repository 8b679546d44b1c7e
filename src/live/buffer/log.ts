import path from "node:path";
import type { WritableFile } from "../../platform/system/disk.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { System } from "../../platform/system/system.js";
import { newSegmentTag } from "./folder.js";
import { encodeEntry, lengthOf, recordOf, type Segment } from "./segment.js";

interface OpenSegment extends Segment {
  file: WritableFile;
  openedAt: number;
}

/** What the logs in one folder share. */
export interface Segments {
  /** Those that take no more writes, oldest first. Whoever flushes one removes it. */
  sealed: Segment[];
  lastNumber: number;
}

/** A write-ahead log. Writes that arrive during one fsync share the next. */
export class Log {
  readonly #mutex = new Mutex();
  #open?: OpenSegment;
  #group?: { entries: Uint8Array[][]; durable: Promise<void> };
  #waitingBytes = 0;

  constructor(
    private readonly folder: string,
    private readonly segments: Segments,
    private readonly segmentBytes: number,
    private readonly system: System,
  ) {}

  get unsealedBytes(): number {
    return this.#waitingBytes + (this.#open?.size ?? 0);
  }

  /** The segment that takes writes, as far as it is durable. */
  get open(): Segment | undefined {
    return this.#open && { name: this.#open.name, size: this.#open.size };
  }

  /** When the oldest write outside `sealed` came, by `clock.elapsed`. */
  get openedAt(): number | undefined {
    return this.#open?.openedAt;
  }

  /** Resolves once the entry would survive a power cut. */
  append(entry: Uint8Array[]): Promise<void> {
    this.#waitingBytes += lengthOf(entry);
    if (!this.#group) {
      const entries: Uint8Array[][] = [];
      this.#group = { entries, durable: this.#mutex.run(() => this.#write(entries)) };
    }
    this.#group.entries.push(entry);
    return this.#group.durable;
  }

  /** Moves every write made so far into `sealed`. */
  seal(): Promise<void> {
    return this.#mutex.run(() => this.#seal(true));
  }

  async #write(entries: Uint8Array[][]): Promise<void> {
    this.#group = undefined;
    const length = lengthOf(entries.flat());
    try {
      this.#open ??= await this.#create();
      const { name, file } = this.#open;
      const record = recordOf(name, entries);
      await file.write(...record);
      await file.sync().catch(async (error: unknown) => {
        // The record may be on the disk all the same, where a restart would find it and a retry double it.
        await file.write(...recordOf(name, [encodeEntry({ tables: [], revokes: true })])).catch(() => {});
        throw error;
      });
      this.#open.size += lengthOf(record);
    } catch (error) {
      // After a failed write or fsync, nothing is known of the file's end.
      await this.#seal(false);
      throw error;
    } finally {
      this.#waitingBytes -= length;
    }
    if (this.#open.size >= this.segmentBytes) await this.#seal(true);
  }

  async #create(): Promise<OpenSegment> {
    const { clock, disk, random } = this.system;
    const name = `${String(++this.segments.lastNumber).padStart(12, "0")}-${newSegmentTag(clock.now(), random(4))}.wal`;
    const openedAt = clock.elapsed();
    const changed = new Set([this.folder, path.dirname(this.folder), ...disk.makeFolder(this.folder, 0o700)]);
    const file = await disk.open(path.join(this.folder, name), "wx", 0o600);
    this.#open = { name, size: 0, file, openedAt };
    for (const folder of changed) await disk.sync(folder);
    return this.#open;
  }

  async #seal(inOrder: boolean): Promise<void> {
    if (!this.#open) return;
    const { name, file } = this.#open;
    let { size } = this.#open;
    // The closing record only helps to tell damage from a torn write, and all else is durable, so neither may fail.
    if (inOrder) {
      const [closing] = recordOf(name, []) as [Uint8Array];
      size += closing.length;
      await file.write(closing).catch(() => {});
    }
    await file.close().catch(() => {});
    this.#open = undefined;
    if (size > 0) this.segments.sealed.push({ name, size });
    else await this.system.disk.remove(path.join(this.folder, name)).catch(() => {});
  }
}
