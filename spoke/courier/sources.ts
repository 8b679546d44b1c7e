import { createHash, type Hash } from "node:crypto";
import { Fault } from "../../protocol/fault.js";
import type { ProgressCounter } from "../../src/delivery/drives/progress-counter.js";
import type { ArtifactFiles, Part } from "../../src/delivery/files.js";
import type { OutboxRow } from "../../src/delivery/schema.js";

export const unstableCode = "unstable_source";

/** How far each artifact that goes in slices has been hashed. */
type Hashes = Map<number, { hash: Hash; through: number }>;

/** Reads artifacts for a drive and hashes them on the way, since one rotten byte would get the whole bundle refused. */
export class Sources {
  /** Artifacts that cannot go. The outbox and the ledger say why. */
  readonly dropped = new Set<number>();
  #hashes: Hashes = new Map();

  constructor(
    private readonly files: ArtifactFiles,
    private readonly counter: ProgressCounter,
    /** Later artifacts were hashed by this very export, and have had no time to rot. */
    private readonly freshAfter: number,
  ) {}

  /** Returns a function that goes back to this point, for writing a pack again. */
  mark(): () => void {
    const copy = (from: Hashes): Hashes =>
      new Map([...from].map(([seq, one]) => [seq, { ...one, hash: one.hash.copy() }]));
    const saved = copy(this.#hashes);
    return () => {
      this.#hashes = copy(saved);
    };
  }

  /** A part's bytes. If they turn out to be bad, its artifact is in `dropped` once they end. */
  async open(part: Part): Promise<AsyncIterable<Buffer> | undefined> {
    const body = this.dropped.has(part.row.seq) ? undefined : await this.files.open(part);
    if (body) return this.#checked(part, body);
    this.dropped.add(part.row.seq);
    return undefined;
  }

  async *#checked(
    { row, offset, length }: Part,
    body: AsyncIterable<Buffer> | Iterable<Buffer>,
  ): AsyncGenerator<Buffer> {
    const earlier = this.#hashes.get(row.seq);
    const isFresh = row.seq > this.freshAfter;
    const continued = earlier?.through === offset ? earlier.hash : undefined;
    const hash = offset === 0 && !isFresh ? createHash("sha256") : continued;
    this.#hashes.delete(row.seq);
    let read = 0;
    try {
      for await (const chunk of body) {
        hash?.update(chunk);
        read += chunk.length;
        this.counter.add(chunk.length / 2);
        yield chunk;
      }
    } catch (error) {
      if (this.counter.signal.aborted || (await this.files.recheck(row))) throw error;
      this.dropped.add(row.seq);
      return;
    }
    const isLast = offset + length === row.size;
    if (read !== length || (isLast && hash && hash.digest("hex") !== row.sha256)) return this.#drop(row);
    if (hash && !isLast) this.#hashes.set(row.seq, { hash, through: offset + length });
    if (hash || (isFresh ? this.files.isUnchanged(row) : !isLast)) return;
    // It was touched just now, or its start went on another drive or before an interruption.
    if (!(await this.files.recheck(row))) this.dropped.add(row.seq);
  }

  async #drop(row: OutboxRow): Promise<void> {
    if (await this.files.recheck(row)) {
      const message = `${row.path} gave other bytes on a second reading.`;
      throw new Fault(
        "unavailable",
        unstableCode,
        message,
        "Export again. If it repeats, check this device's storage.",
      );
    }
    this.dropped.add(row.seq);
  }
}
