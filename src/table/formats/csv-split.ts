// The CSV libraries that are fast enough give neither byte offsets, which a growing file is resumed by, nor the
// difference between an empty field and `""`.
import { arrowType, type Column, Validity } from "../column.js";

const [quote, lineFeed, carriageReturn, space] = [0x22, 0x0a, 0x0d, 0x20];

/** Where the records and fields of some CSV bytes lie. */
export class CsvRecords {
  /** For each record: its first field, first byte and line. One more entry marks the end. */
  readonly firsts = [0];
  readonly offsets = [0];
  readonly lines = [0];
  /** Records with text after a closing quote. */
  readonly misquoted = new Set<number>();
  /** Whether the bytes end inside quotes. */
  openQuote = false;
  /** Each field's start and end. A quoted field's start is stored negated. */
  #bounds: Int32Array;

  constructor(
    readonly bytes: Buffer,
    delimiter: string,
    last: boolean,
    limit = Infinity,
  ) {
    this.#bounds = new Int32Array(Math.min(bytes.length >> 1, limit * 64) + 64);
    this.#split(delimiter.charCodeAt(0), last, limit);
  }

  get count(): number {
    return this.firsts.length - 1;
  }

  width(record: number): number {
    return (this.firsts[record + 1] as number) - (this.firsts[record] as number);
  }

  /** Whether a record has nothing but spaces from a field on. */
  isBlank(record: number, fromField = 0): boolean {
    for (
      let field = (this.firsts[record] as number) + fromField;
      field < (this.firsts[record + 1] as number);
      field++
    ) {
      const end = this.#bounds[field * 2 + 1] as number;
      for (let at = Math.abs(this.#bounds[field * 2] as number); at < end; at++) {
        if ((this.bytes[at] as number) > space) return false;
      }
    }
    return true;
  }

  startsWith(record: number, prefix: Uint8Array): boolean {
    const start = Math.abs(this.#bounds[(this.firsts[record] as number) * 2] as number);
    for (let at = 0; at < prefix.length; at++) if (this.bytes[start + at] !== prefix[at]) return false;
    return true;
  }

  text(record: number): string {
    return this.bytes.toString("utf8", this.offsets[record], this.offsets[record + 1]).replace(/[\r\n]+$/, "");
  }

  cells(record: number): string[] {
    return Array.from({ length: this.width(record) }, (_, index) => {
      const field = (this.firsts[record] as number) + index;
      const start = this.#bounds[field * 2] as number;
      const text = this.bytes.toString("utf8", Math.abs(start), this.#bounds[field * 2 + 1]);
      return start < 0 ? text.replaceAll('""', '"') : text;
    });
  }

  /** One field of the given records, as text. An empty field is null unless it is quoted. */
  column(records: readonly number[], index: number): Column {
    const { bytes, firsts } = this;
    const bounds = this.#bounds;
    let size = 0;
    for (let row = 0; row < records.length; row++) {
      const field = ((firsts[records[row] as number] as number) + index) * 2;
      size += (bounds[field + 1] as number) - Math.abs(bounds[field] as number);
    }
    const values = new Uint8Array(size);
    const offsets = new Int32Array(records.length + 1);
    const validity = new Validity(records.length);
    for (let row = 0, to = 0; row < records.length; row++) {
      const field = ((firsts[records[row] as number] as number) + index) * 2;
      const start = bounds[field] as number;
      const end = bounds[field + 1] as number;
      if (start === end) validity.clear(row);
      else if (start >= 0) for (let at = start; at < end; at++) values[to++] = bytes[at] as number;
      else for (let at = -start; at < end; at += bytes[at] === quote ? 2 : 1) values[to++] = bytes[at] as number;
      offsets[row + 1] = to;
    }
    return validity.column(arrowType("text"), values, offsets);
  }

  #split(delimiter: number, last: boolean, limit: number): void {
    const { bytes } = this;
    const { length } = bytes;
    let bounds = this.#bounds;
    let fields = 0;
    let line = 0;
    for (let at = 0; this.count < limit && (at < length || fields > (this.firsts.at(-1) as number)); ) {
      let start = at;
      let end = -1;
      while (at < length && bytes[at] === space && delimiter !== space) at++;
      if (at < length && bytes[at] === quote) {
        start = -(at + 1);
        for (at++; at < length && (bytes[at] !== quote || bytes[at + 1] === quote); at++) {
          if (bytes[at] === quote) at++;
          else if (bytes[at] === lineFeed) line++;
        }
        this.openQuote = at >= length;
        if (this.openQuote) return;
        end = at++;
      }
      for (; at < length; at++) {
        const byte = bytes[at];
        if (byte === delimiter || byte === lineFeed || byte === carriageReturn) break;
        if (end >= 0 && byte !== space) this.misquoted.add(this.count);
      }
      if (at >= length && !last) return;
      if (fields * 2 === bounds.length || fields * 2 + 1 === bounds.length) {
        bounds = new Int32Array(bounds.length * 2);
        bounds.set(this.#bounds);
        this.#bounds = bounds;
      }
      bounds[fields * 2] = start;
      bounds[fields * 2 + 1] = end < 0 ? at : end;
      fields++;
      if (at < length && bytes[at++] === delimiter) continue;
      if (bytes[at - 1] === carriageReturn) {
        if (at === length && !last) return;
        if (bytes[at] === lineFeed) at++;
      }
      this.firsts.push(fields);
      this.offsets.push(at);
      this.lines.push(++line);
    }
  }
}
