const blockBytes = 16;
const multiplier = 0x01000193;
/** A shorter copy costs more than its bytes do once they are compressed. */
const shortestCopy = 32;

let leaving = 1;
for (let step = 0; step < blockBytes; step++) leaving = Math.imul(leaving, multiplier);

function hashAt(bytes: Buffer, at: number): number {
  let hash = 0;
  for (let end = at + blockBytes; at < end; at++) hash = (Math.imul(hash, multiplier) + (bytes[at] as number)) | 0;
  return hash;
}

export interface Match {
  /** Where it starts in the bytes that were searched. */
  at: number;
  length: number;
  source: number;
  start: number;
}

/** Finds stretches of a new file in old ones, as rsync does: by a rolling hash, against the old files' blocks. */
export class Matcher {
  readonly #shift: number;
  readonly #sourceAt: Int32Array;
  readonly #startAt: Uint32Array;

  constructor(private readonly sources: Map<number, Buffer>) {
    const blocks = [...sources.values()].reduce((sum, { length }) => sum + length / blockBytes, 0);
    const bits = Math.min(24, Math.ceil(Math.log2(blocks + 1)) + 2);
    this.#shift = 32 - bits;
    this.#sourceAt = new Int32Array(2 ** bits).fill(-1);
    this.#startAt = new Uint32Array(2 ** bits);
    for (const [source, bytes] of sources) {
      for (let start = 0; start + blockBytes <= bytes.length; start += blockBytes) {
        const slot = this.#slotOf(hashAt(bytes, start));
        this.#sourceAt[slot] = source;
        this.#startAt[slot] = start;
      }
    }
  }

  /** In order, and with no overlap. */
  *matchesIn(bytes: Buffer): Generator<Match> {
    for (let found = this.#next(bytes, 0); found; found = this.#next(bytes, found.at + found.length)) yield found;
  }

  #slotOf(hash: number): number {
    return Math.imul(hash, 0x9e3779b1) >>> this.#shift;
  }

  #next(bytes: Buffer, from: number): Match | undefined {
    if (this.sources.size === 0 || from + blockBytes > bytes.length) return undefined;
    for (let at = from, hash = hashAt(bytes, at); at + blockBytes <= bytes.length; at++) {
      const slot = this.#slotOf(hash);
      const source = this.#sourceAt[slot] as number;
      const old = source < 0 ? undefined : this.sources.get(source);
      if (old) {
        const start = this.#startAt[slot] as number;
        let [back, on] = [0, 0];
        while (at + on < bytes.length && bytes[at + on] === old[start + on]) on++;
        while (on >= blockBytes && back < at - from && bytes[at - back - 1] === old[start - back - 1]) back++;
        if (back + on >= shortestCopy) return { at: at - back, length: back + on, source, start: start - back };
      }
      hash =
        (Math.imul(hash, multiplier) + (bytes[at + blockBytes] ?? 0) - Math.imul(bytes[at] as number, leaving)) | 0;
    }
    return undefined;
  }
}
