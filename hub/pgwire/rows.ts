import { counted, field, frame, frameEnd, rowDescription } from "../../src/sql/results/postgres/frames.js";
import { postgresType } from "../../src/sql/results/postgres/types.js";
import { Fields } from "./wire/messages.js";
import type { Wire } from "./wire/wire.js";

const sendBytes = 1 << 19;

/** Gives whole messages: perhaps a ParameterDescription, then a RowDescription, then DataRows. */
export interface Source {
  next(): Promise<{ bytes: Uint8Array; last: boolean }>;
  cancel(): void;
}

/** The OIDs of the columns in a RowDescription. */
export function typesIn(description: Buffer): number[] {
  const fields = new Fields(description.subarray(5));
  return fields.list(() => {
    fields.text();
    return fields.bytes(18).readInt32BE(6);
  });
}

/** An answer that is being sent, of which one piece is in memory. */
export class Rows {
  /** The types of the parameters, if the statement was only described. */
  parameters: number[] = [];
  description: Buffer = Buffer.alloc(0);
  #piece: Buffer = Buffer.alloc(0);
  #isLast = false;

  private constructor(private readonly source: Source) {}

  static async open(source: Source): Promise<Rows> {
    const rows = new Rows(source);
    await rows.#fetch();
    if (rows.#piece.toString("latin1", 0, 1) === "t") {
      const fields = new Fields(rows.#take(frameEnd(rows.#piece)).subarray(5));
      rows.parameters = fields.list(() => fields.int32());
    }
    rows.description = Buffer.from(rows.#take(frameEnd(rows.#piece)));
    return rows;
  }

  static whole(bytes: Uint8Array): Promise<Rows> {
    return Rows.open({ next: async () => ({ bytes, last: true }), cancel() {} });
  }

  static ofText(name: string, value: string, binary: boolean[]): Promise<Rows> {
    const description = rowDescription([{ name, ...postgresType("VARCHAR") }], binary);
    return Rows.whole(Buffer.concat([description, frame("D", counted([field(Buffer.from(value))]))]));
  }

  /** What it keeps in the daemon's memory. */
  get heldBytes(): number {
    return this.#piece.byteOffset + this.#piece.length;
  }

  async #fetch(): Promise<void> {
    const { bytes, last } = await this.source.next();
    [this.#piece, this.#isLast] = [Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), last];
  }

  #take(length: number): Buffer {
    const taken = this.#piece.subarray(0, length);
    this.#piece = length < this.#piece.length ? this.#piece.subarray(length) : Buffer.alloc(0);
    return taken;
  }

  /** Sends up to `most` rows, or skips them if there is no wire. Returns how many there were. */
  async send(most: number, wire: Wire | undefined, signal: AbortSignal): Promise<number> {
    const cancel = (): void => this.close();
    signal.addEventListener("abort", cancel);
    try {
      let count = 0;
      while (count < most && (this.#piece.length > 0 || !this.#isLast)) {
        signal.throwIfAborted();
        if (this.#piece.length === 0) await this.#fetch();
        let end = 0;
        for (; end < Math.min(this.#piece.length, sendBytes) && count < most; count++) end = frameEnd(this.#piece, end);
        const bytes = this.#take(end);
        wire?.send(bytes);
        await wire?.flushIfFull();
      }
      return count;
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }

  close(): void {
    if (!this.#isLast) this.source.cancel();
  }
}
