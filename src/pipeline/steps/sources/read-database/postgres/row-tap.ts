// The driver makes a string of every value and an object of every row, which costs several times the transfer.
// So rows are taken off its socket here, and it sees every other message as usual.
import type { Duplex } from "node:stream";

const dataRow = 0x44;
const pageBytes = 2 * 2 ** 20;

/** Each cell's start and end in `bytes`, row by row. A null starts at -1. */
export interface RawRows {
  bytes: Buffer;
  spans: Int32Array;
}

export class RowTap {
  /** While this is set, rows go to it and not to the driver. */
  onRows?: (rows: RawRows) => void;
  #bytes = Buffer.allocUnsafe(0);
  #length = 0;
  #scanned = 0;
  #spans: Int32Array = new Int32Array(1024);
  #cells = 0;
  readonly #toDriver: (message: Buffer) => void;

  /** The connection must be idle. */
  constructor(socket: Duplex) {
    this.#toDriver = socket.listeners("data")[0] as (message: Buffer) => void;
    socket.on("data", (chunk: Buffer) => this.#receive(chunk)).off("data", this.#toDriver);
  }

  #receive(chunk: Buffer): void {
    if (this.#length + chunk.length > this.#bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(pageBytes + 2 ** 17, (this.#length + chunk.length) * 2));
      this.#bytes.copy(grown, 0, 0, this.#length);
      this.#bytes = grown;
    }
    this.#length += chunk.copy(this.#bytes, this.#length);
    while (this.#scanned + 5 <= this.#length) {
      const start = this.#scanned;
      const end = start + 1 + this.#bytes.readUInt32BE(start + 1);
      if (end > this.#length) break;
      this.#scanned = end;
      if (this.#bytes[start] === dataRow && this.onRows) this.#addRow(start + 7, end);
      else {
        const message = Buffer.from(this.#bytes.subarray(start, end));
        if (this.#cells > 0) this.#cut();
        this.#toDriver(message);
      }
    }
    if (this.#scanned >= pageBytes) this.#cut();
  }

  #addRow(start: number, end: number): void {
    const bytes = this.#bytes;
    for (let at = start; at < end; this.#cells += 2) {
      if (this.#cells === this.#spans.length) {
        const grown = new Int32Array(this.#cells * 2);
        grown.set(this.#spans);
        this.#spans = grown;
      }
      const length = bytes.readInt32BE(at);
      this.#spans[this.#cells] = length < 0 ? -1 : at + 4;
      at += 4 + Math.max(0, length);
      this.#spans[this.#cells + 1] = at;
    }
  }

  #cut(): void {
    const rows = { bytes: this.#bytes, spans: this.#spans.slice(0, this.#cells) };
    this.#bytes = Buffer.from(this.#bytes.subarray(this.#scanned, this.#length));
    [this.#length, this.#scanned, this.#cells] = [this.#bytes.length, 0, 0];
    if (rows.spans.length > 0) this.onRows?.(rows);
  }
}
