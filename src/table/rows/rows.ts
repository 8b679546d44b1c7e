// Rows on their way in. The daemon builds them without Arrow, and a missing value takes no room, so a write's
// memory follows its size however ragged its rows are.
import { free } from "../../platform/system/buffers.js";
import { isDecimal, type Type, type Value } from "../types.js";

/** The values of one name and type. A name has several of these where its values differ in type. */
export interface SparseColumn {
  name: string;
  type: Type;
  count: number;
  /** The row of each value, ascending. Left out when every row has one. */
  rows?: Int32Array;
  /** `widthOf(type)` little-endian bytes for each value, or text and bytes end to end. */
  values: Uint8Array;
  /** Where each text or binary value ends. */
  ends?: Int32Array;
}

export interface Rows {
  /** `database.table`. */
  table: string;
  count: number;
  columns: SparseColumn[];
}

/** Zero for the types whose values vary in length. */
export const widthOf = (type: Type): number => (type === "text" || type === "binary" ? 0 : isDecimal(type) ? 16 : 8);

function lengthened(old: Int32Array, length: number): Int32Array {
  const grown = new Int32Array(length);
  grown.set(old);
  return grown;
}

/** Every value passes through here, so its members are `private`, which is quicker than `#private`. */
export class ColumnBuilder {
  count = 0;
  /** The last row that has a value. */
  last = -1;
  private readonly width: number;
  /** How many values there is room for. */
  private room = 4;
  /** Unset until a row is passed over. */
  private rows?: Int32Array;
  private ends: Int32Array = new Int32Array(4);
  private bytes = new Uint8Array(64);
  private view = new DataView(this.bytes.buffer);

  constructor(
    readonly name: string,
    readonly type: Type,
  ) {
    this.width = widthOf(type);
  }

  /** Makes room for this many more values at once, which is far cheaper than growing by steps. */
  reserve(more: number): void {
    if (this.count + more <= this.room) return;
    const room = Math.max(this.count + more, this.room * 2);
    this.room = room;
    this.rows &&= lengthened(this.rows, room);
    if (!this.width) this.ends = lengthened(this.ends, room);
    // Text is taken to go on as it began, within reason.
    this.resize(room * (this.width || Math.min(16, Math.ceil(this.size / this.count) + 1 || 8)));
  }

  addDouble(row: number, value: number): void {
    const at = this.claim(row) * 8;
    this.view.setFloat64(at, value, true);
  }

  /** A whole number that a double holds exactly, for any type that counts: it spares making a bigint. */
  addWhole(row: number, value: number): void {
    const at = this.claim(row) * this.width;
    this.view.setInt32(at, value | 0, true);
    this.view.setInt32(at + 4, Math.floor(value / 2 ** 32), true);
    if (this.width === 8) return;
    this.view.setInt32(at + 8, value < 0 ? -1 : 0);
    this.view.setInt32(at + 12, value < 0 ? -1 : 0);
  }

  addBytes(row: number, source: Uint8Array, start: number, end: number): void {
    let at = this.size;
    const index = this.claim(row);
    const size = at + end - start;
    if (size > this.bytes.length) this.resize(Math.max(size, this.bytes.length * 2));
    this.ends[index] = size;
    const bytes = this.bytes;
    if (end - start > 48) bytes.set(source.subarray(start, end), at);
    else for (let from = start; from < end; ) bytes[at++] = source[from++] as number;
  }

  /** `value` must be in the form that `Value` gives for this column's type, and within its range. */
  add(row: number, value: NonNullable<Value>): void {
    if (typeof value === "number") this.addDouble(row, value);
    else if (typeof value === "boolean") this.addWhole(row, Number(value));
    else if (typeof value === "bigint") {
      const at = this.claim(row) * this.width;
      this.view.setBigInt64(at, value, true);
      if (this.width === 16) this.view.setBigInt64(at + 8, value >> 64n, true);
    } else {
      const bytes = typeof value === "string" ? Buffer.from(value) : value;
      this.addBytes(row, bytes, 0, bytes.length);
    }
  }

  /** Takes back the last value. */
  undo(): void {
    this.count--;
    this.last = this.rows?.[this.count - 1] ?? this.count - 1;
  }

  finish(rowCount: number): SparseColumn {
    const { name, type, count } = this;
    return {
      ...{ name, type, count },
      rows: count === rowCount ? undefined : (this.rows ?? this.firstRows()).subarray(0, count),
      values: this.bytes.subarray(0, this.size),
      ends: this.width ? undefined : this.ends.subarray(0, count),
    };
  }

  free(): void {
    for (const array of [this.bytes, this.ends, this.rows]) if (array) free(array);
  }

  private get size(): number {
    return this.width || this.count === 0 ? this.count * this.width : (this.ends[this.count - 1] as number);
  }

  /** Returns the new value's index. */
  private claim(row: number): number {
    if (this.count === this.room) this.reserve(1);
    if (row !== this.count || this.rows !== undefined) this.noteRow(row);
    this.last = row;
    return this.count++;
  }

  private noteRow(row: number): void {
    this.rows ??= this.firstRows();
    this.rows[this.count] = row;
  }

  private firstRows(): Int32Array {
    const rows = new Int32Array(this.room);
    for (let row = 0; row < this.count; row++) rows[row] = row;
    return rows;
  }

  private resize(length: number): void {
    if (length <= this.bytes.length) return;
    const bytes = new Uint8Array(length);
    bytes.set(this.bytes);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}

/** One table's rows. Values go to row `count`, which the caller raises once the row is whole. */
export class RowsBuilder {
  count = 0;
  readonly #columns = new Map<string, ColumnBuilder>();

  /** `admit` sees each new column, and may throw to refuse it. */
  constructor(
    readonly table: string,
    private readonly admit: (name: string) => void = () => {},
  ) {}

  /** `kind` keeps apart two columns of one name and type, such as a tag and a field. */
  column(name: string, type: Type, kind: string = type): ColumnBuilder {
    const key = `${kind} ${name}`;
    let column = this.#columns.get(key);
    if (!column) {
      this.admit(name);
      column = new ColumnBuilder(name, type);
      this.#columns.set(key, column);
    }
    return column;
  }

  /** Makes room for more rows in each column that has been in all of them so far. */
  reserve(more: number): void {
    for (const column of this.#columns.values()) if (column.count >= this.count) column.reserve(more);
  }

  /** Takes back what was added from row `count` on. */
  truncate(count = this.count): void {
    for (const column of this.#columns.values()) while (column.last >= count) column.undo();
    this.count = count;
  }

  finish(): Rows {
    const columns = [...this.#columns.values()].map((column) => column.finish(this.count));
    return { table: this.table, count: this.count, columns };
  }

  free(): void {
    for (const column of this.#columns.values()) column.free();
  }
}
