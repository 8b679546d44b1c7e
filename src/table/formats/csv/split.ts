// The CSV libraries that are fast enough give neither byte offsets, which a growing file is resumed by, nor the
// difference between an empty field and `""`.

import { arrowType, type Column, Validity } from "../../column.js";
import { nextMark } from "../../marks.js";
import type { CsvLayout } from "../format.js";
import { alignedFields } from "./aligned.js";

const quote = 0x22;
const lineFeed = 0x0a;
const carriageReturn = 0x0d;
const space = 0x20;

function doubled(numbers: Int32Array): Int32Array {
  const grown = new Int32Array(numbers.length * 2);
  grown.set(numbers);
  return grown;
}

/** Where the records and fields of some CSV bytes lie. On Node 20, `private` is quicker than `#private`. */
export class CsvRecords {
  count = 0;
  /** For each record: its first field, first byte and line. The entry at `count` marks the end. */
  firsts: Int32Array;
  offsets: Int32Array;
  lines: Int32Array;
  /** Records with text after a closing quote. */
  readonly misquoted = new Set<number>();
  /** Whether the bytes end inside quotes. */
  openQuote = false;
  /** Each field's start and end. A quoted field's start is stored negated. */
  private bounds: Int32Array;

  constructor(
    readonly bytes: Buffer,
    private readonly layout: Pick<CsvLayout, "delimiter" | "padded" | "spans">,
    last: boolean,
    limit = Infinity,
    /** A line that starts with this is an empty record. */
    private readonly comment?: string,
  ) {
    const guess = Math.min(bytes.length >> 5, limit) + 4;
    this.firsts = new Int32Array(guess);
    this.offsets = new Int32Array(guess);
    this.lines = new Int32Array(guess);
    this.bounds = new Int32Array(guess * 8);
    if (layout.delimiter === "spaces") this.splitAligned(last, limit);
    else this.split(layout.delimiter.charCodeAt(0), last, limit);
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
      const end = this.bounds[field * 2 + 1] as number;
      for (let at = Math.abs(this.bounds[field * 2] as number); at < end; at++) {
        if ((this.bytes[at] as number) > space) return false;
      }
    }
    return true;
  }

  isAllQuoted(record: number): boolean {
    const fields = this.bounds.subarray((this.firsts[record] as number) * 2, (this.firsts[record + 1] as number) * 2);
    return fields.every((bound, index) => index % 2 === 1 || bound < 0);
  }

  /** The length and first byte of a record's first field, as one number: a quick way to rule out a header. */
  outline(record: number): number {
    const field = (this.firsts[record] as number) * 2;
    const start = Math.abs(this.bounds[field] as number);
    return ((this.bounds[field + 1] as number) - start) * 256 + (this.bytes[start] as number);
  }

  size(record: number): number {
    return (this.offsets[record + 1] as number) - (this.offsets[record] as number);
  }

  text(record: number): string {
    return this.bytes.toString("utf8", this.offsets[record], this.offsets[record + 1]).replace(/[\r\n]+$/, "");
  }

  cells(record: number): string[] {
    return Array.from({ length: this.width(record) }, (_, index) => {
      const field = (this.firsts[record] as number) + index;
      const start = this.bounds[field * 2] as number;
      const text = this.bytes.toString("utf8", Math.abs(start), this.bounds[field * 2 + 1]);
      return start < 0 ? text.replaceAll('""', '"') : text;
    });
  }

  /** Each field of the given records, as text. An empty field is null unless it is quoted, and so is one that a record lacks. */
  columns(records: Int32Array, width: number): Column[] {
    const firsts = new Int32Array(records.length);
    const bounds = this.findFirsts(records, firsts) < width ? this.paddedBounds(records, firsts, width) : this.bounds;
    const source = new DataView(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length);
    // Words are copied whole, so a few bytes past a field are written too.
    const scratch = new Uint8Array(this.bytes.length + 4);
    return Array.from({ length: width }, (_, index) => {
      const offsets = new Int32Array(firsts.length + 1);
      const validity = new Validity(firsts.length);
      const size = gather(source, bounds, firsts, index * 2, new DataView(scratch.buffer), offsets, validity);
      return validity.column(arrowType("text"), scratch.slice(0, size), offsets);
    });
  }

  /** Puts where each record's bounds begin in `firsts`, and returns the width of the narrowest. */
  private findFirsts(records: Int32Array, firsts: Int32Array): number {
    let least = this.bounds.length;
    for (let row = 0; row < firsts.length; row++) {
      const record = records[row] as number;
      firsts[row] = (this.firsts[record] as number) * 2;
      least = Math.min(least, this.width(record));
    }
    return least;
  }

  /** The bounds, with empty fields after those of short records. It moves `firsts` to match. */
  private paddedBounds(records: Int32Array, firsts: Int32Array, width: number): Int32Array {
    const bounds = new Int32Array(records.length * width * 2);
    for (const [row, record] of records.entries()) {
      const first = firsts[row] as number;
      firsts[row] = row * width * 2;
      bounds.set(this.bounds.subarray(first, first + Math.min(width, this.width(record)) * 2), row * width * 2);
    }
    return bounds;
  }

  private grow(): Int32Array {
    this.bounds = doubled(this.bounds);
    return this.bounds;
  }

  /** Ends a record before this field, byte and line, and returns how many there are. */
  private endRecord(field: number, offset: number, line: number): number {
    const count = ++this.count;
    if (count === this.firsts.length) {
      this.firsts = doubled(this.firsts);
      this.offsets = doubled(this.offsets);
      this.lines = doubled(this.lines);
    }
    this.firsts[count] = field;
    this.offsets[count] = offset;
    this.lines[count] = line;
    return count;
  }

  private splitAligned(last: boolean, limit: number): void {
    // A no-break space takes two bytes.
    const text = this.bytes.toString("latin1").replaceAll("\xc2\xa0", "  ");
    let filled = 0;
    for (const { 0: whole, 1: line = "", 2: ending, index } of text.matchAll(/([^\r\n]*)(\r\n?|\n|$)/g)) {
      const isOpen = ending === "" || (ending === "\r" && index + whole.length === text.length);
      if (whole === "" || (isOpen && !last)) return;
      const isComment = this.comment !== undefined && line.startsWith(this.comment);
      for (const [start, end] of isComment ? [] : alignedFields(line, this.layout.spans)) {
        if (filled + 2 > this.bounds.length) this.grow();
        const isQuoted = end - start > 1 && line[start] === '"' && line[end - 1] === '"';
        this.bounds[filled++] = isQuoted ? -(index + start + 1) : index + start;
        this.bounds[filled++] = index + end - (isQuoted ? 1 : 0);
      }
      if (this.endRecord(filled >> 1, index + whole.length, this.count + 1) >= limit) return;
    }
  }

  private split(delimiter: number, last: boolean, limit: number): void {
    const { bytes } = this;
    const { padded } = this.layout;
    const comment = this.comment?.charCodeAt(0) ?? -1;
    const { length } = bytes;
    const words = new DataView(bytes.buffer, bytes.byteOffset, length);
    let bounds = this.bounds;
    let filled = 0;
    let line = 0;
    let inRecord = false;
    for (let at = 0; at < length || inRecord; ) {
      // A comment may hold anything, even half a pair of quotes.
      if (!inRecord && bytes[at] === comment)
        while (at < length && bytes[at] !== lineFeed && bytes[at] !== carriageReturn) at++;
      let start = at;
      let end = -1;
      if (at < length && (bytes[at] as number) <= quote) {
        while (at < length && bytes[at] === space && delimiter !== space) at++;
        if (padded) start = at;
        if (at < length && bytes[at] === quote) {
          start = -(at + 1);
          for (at++; at < length; at++) {
            if (bytes[at] === lineFeed) line++;
            else if (bytes[at] === quote && (at + 1 === length || bytes[at + 1] !== quote)) break;
            else if (bytes[at] === quote) at++;
          }
          this.openQuote = at >= length;
          if (this.openQuote) return;
          end = at++;
          while (at < length && bytes[at] === space && delimiter !== space) at++;
        }
      }
      const from = at;
      let byte = 0;
      for (; ; at++) {
        at = nextMark(words, at, length, delimiter, carriageReturn + 1);
        if (at === length) break;
        byte = bytes[at] as number;
        if (byte === delimiter || byte === lineFeed || byte === carriageReturn) break;
      }
      if (end >= 0 && at > from) this.misquoted.add(this.count);
      if (at >= length && !last) return;
      if (filled + 2 > bounds.length) bounds = this.grow();
      bounds[filled++] = start;
      bounds[filled++] = end < 0 ? at : end;
      inRecord = at < length && byte === delimiter;
      if (at < length) at++;
      if (inRecord) continue;
      if (byte === carriageReturn) {
        if (at === length && !last) return;
        if (at < length && bytes[at] === lineFeed) at++;
      }
      if (this.endRecord(filled >> 1, at, ++line) >= limit) return;
    }
  }
}

/** Copies one field of each record end to end, and returns their length. */
function gather(
  source: DataView,
  bounds: Int32Array,
  firsts: Int32Array,
  field: number,
  target: DataView,
  offsets: Int32Array,
  validity: Validity,
): number {
  const lastWord = source.byteLength - 4;
  let to = 0;
  for (let row = 0; row < firsts.length; row++) {
    const start = bounds[(firsts[row] as number) + field] as number;
    const end = bounds[(firsts[row] as number) + field + 1] as number;
    if (start === end) validity.clear(row);
    else if (start >= 0 && end <= lastWord) {
      for (let at = start; at < end; at += 4) target.setInt32(to + at - start, source.getInt32(at, true), true);
      to += end - start;
    } else {
      for (let at = Math.abs(start); at < end; at++) {
        const byte = source.getUint8(at);
        target.setUint8(to++, byte);
        if (byte === quote && start < 0) at++;
      }
    }
    offsets[row + 1] = to;
  }
  return to;
}
