// Rows as a server prints them, turned into exact columns without making a string of each value.

import { Field as ArrowField, List, TimestampMicrosecond } from "apache-arrow";
import { parse as parseArray } from "postgres-array";
import { type Batch, batchOf, columnsOf } from "../../../../table/batch.js";
import { type Column, Validity, valuesOf } from "../../../../table/column.js";
import { parserOf } from "../../../../table/convert.js";
import { batchOfSparse } from "../../../../table/rows/batches.js";
import { digitsAt, shortNumberAt } from "../../../../table/rows/digits.js";
import { type ColumnBuilder, RowsBuilder } from "../../../../table/rows/rows.js";
import { startOfDay } from "../../../../table/time.js";
import { decimalType, isExact, Misfit, maxDigits, scaleOf, type Type } from "../../../../table/types.js";
import { shortestSingle } from "../../../../table/value-types.js";
import type { Cell, Page } from "./database.js";

export interface Field {
  name: string;
  /** `numeric` is a decimal whose scale only its values tell. */
  type: Type | "numeric";
  /** A timestamp with no zone. */
  local?: boolean;
  /** Bytes that are printed as `\x` and hex digits. */
  hex?: boolean;
  /** A 32-bit float that is printed with the digits of a double. */
  single?: boolean;
  /** A PostgreSQL array of `type`. */
  list?: boolean;
}

/** Adds the value between two places, or returns false if the column's type cannot hold it. */
type Add = (row: number, start: number, end: number) => boolean;

function addNumber(column: ColumnBuilder, bytes: Buffer): Add {
  const [parse, scale] = [parserOf(column.type), scaleOf(column.type)];
  return (row, start, end) => {
    const short = shortNumberAt(bytes, start, end, scale);
    try {
      if (Number.isNaN(short)) column.add(row, parse(bytes.toString("latin1", start, end)) as bigint);
      else column.addWhole(row, short);
      return true;
    } catch (error) {
      if (error instanceof Misfit) return false;
      throw error;
    }
  };
}

/** `2026-03-04`, or `2026-03-04 05:06:07.123456` with or without `+00`. */
function addTime(column: ColumnBuilder, bytes: Buffer): Add {
  let [lastDate, midnight] = [0, Number.NaN];
  return (row, at, last) => {
    const year = digitsAt(bytes, at, at + 4);
    const month = digitsAt(bytes, at + 5, at + 7);
    const day = digitsAt(bytes, at + 8, at + 10);
    if (year * 10_000 + month * 100 + day !== lastDate) {
      lastDate = year * 10_000 + month * 100 + day;
      midnight = startOfDay(year, month, day);
    }
    if (Number.isNaN(midnight) || bytes[at + 4] !== 45) return false;
    if (column.type === "date") {
      if (last - at === 10) column.addWhole(row, midnight / 86_400);
      return last - at === 10;
    }
    const end = bytes[last - 3] === 43 ? last - 3 : last;
    const minutes = digitsAt(bytes, at + 11, at + 13) * 60 + digitsAt(bytes, at + 14, at + 16);
    const seconds = midnight + minutes * 60 + digitsAt(bytes, at + 17, at + 19);
    const fraction = end - at === 19 ? 0 : shortNumberAt(bytes, at + 19, end, 6);
    if (Number.isNaN(seconds + fraction)) return false;
    if (Math.abs(seconds) < 9e9) column.addWhole(row, seconds * 1e6 + fraction);
    else column.add(row, BigInt(seconds) * 1_000_000n + BigInt(fraction));
    return true;
  };
}

function adderOf(column: ColumnBuilder, bytes: Buffer, { hex, single }: Field): Add {
  const { type } = column;
  if (isExact(type)) return addNumber(column, bytes);
  if (type === "date" || type === "timestamp") return addTime(column, bytes);
  return (row, start, end) => {
    if (type === "double") {
      const short = shortNumberAt(bytes, start, end);
      const value = Number.isNaN(short) ? Number(bytes.toString("latin1", start, end)) : short;
      column.addDouble(row, single ? shortestSingle(value) : value);
    } else if (type === "boolean") column.addWhole(row, Number(bytes[start] === 116));
    else if (hex && type === "binary") column.add(row, Buffer.from(bytes.toString("latin1", start + 2, end), "hex"));
    else column.addBytes(row, bytes, start, end);
    return true;
  };
}

/** Array literals as a list column. They stay text if one has more dimensions, other bounds or a misfit. */
function listColumn(field: Field, literals: Column): Column {
  const validity = new Validity(literals.length);
  const offsets = new Int32Array(literals.length + 1);
  const items: (string | null)[][] = [];
  for (const [row, literal] of (valuesOf(literals) as (string | null)[]).entries()) {
    if (literal === null) validity.clear(row);
    else if (/^(\[|\{\{)/.test(literal)) return literals;
    else for (const item of parseArray(literal)) items.push([item]);
    offsets[row + 1] = items.length;
  }
  const [child, misfits] = TextPage.of([{ ...field, list: false }], items).batch().data.children;
  if (!child || misfits) return literals;
  return validity.column(new List(new ArrowField("item", child.type, true)), undefined, offsets, [child]);
}

export class TextPage implements Page {
  readonly count: number;

  /** `spans` has each cell's start and end in `bytes`, row by row. A null starts at -1. */
  constructor(
    readonly fields: Field[],
    private readonly bytes: Buffer,
    private readonly spans: Int32Array,
  ) {
    this.count = spans.length / 2 / fields.length;
  }

  static of(fields: Field[], rows: (string | Buffer | null)[][]): TextPage {
    const cells = rows.flat();
    const bytes = Buffer.allocUnsafe(cells.reduce((sum, cell) => sum + Buffer.byteLength(cell ?? ""), 0));
    const spans = new Int32Array(cells.length * 2);
    let at = 0;
    for (const [index, cell] of cells.entries()) {
      spans[index * 2] = cell === null ? -1 : at;
      at += typeof cell === "string" ? bytes.write(cell, at) : (cell?.copy(bytes, at) ?? 0);
      spans[index * 2 + 1] = at;
    }
    return new TextPage(fields, bytes, spans);
  }

  cell(row: number, column: number): Cell {
    const at = (row * this.fields.length + column) * 2;
    const [start, end] = [this.spans[at] as number, this.spans[at + 1] as number];
    const { type, hex } = this.fields[column] as Field;
    if (start < 0) return null;
    return type === "binary" && !hex ? this.bytes.subarray(start, end) : this.bytes.toString("utf8", start, end);
  }

  /** A value that its type cannot hold, such as NaN or a zero date, is kept as text in `<name>__varchar`. */
  batch(): Batch {
    const rows = new RowsBuilder("");
    for (const [index, field] of this.fields.entries()) {
      const { name, type, list } = field;
      const column = rows.column(name, list ? "text" : type === "numeric" ? this.#decimalFor(index) : type);
      column.reserve(this.count);
      this.#each(index, adderOf(column, this.bytes, field), (row, start, end) =>
        rows.column(name, "text").addBytes(row, this.bytes, start, end),
      );
    }
    rows.count = this.count;
    const columns = columnsOf(batchOfSparse(rows.finish()));
    for (const field of this.fields) {
      const column = columns.get(field.name);
      if (column && field.list) columns.set(field.name, listColumn(field, column));
      else if (column && field.local) columns.set(field.name, column.clone(new TimestampMicrosecond()));
    }
    return batchOf(columns);
  }

  #each(column: number, add: Add, otherwise?: (row: number, start: number, end: number) => void): void {
    const { spans, count } = this;
    const stride = this.fields.length * 2;
    for (let row = 0, at = column * 2; row < count; row++, at += stride) {
      const start = spans[at] as number;
      const end = spans[at + 1] as number;
      if (start >= 0 && !add(row, start, end)) otherwise?.(row, start, end);
    }
  }

  #decimalFor(column: number): Type {
    let [whole, scale] = [0, 0];
    this.#each(column, (_, start, end) => {
      let point = start;
      while (point < end && this.bytes[point] !== 46) point++;
      let last = end;
      while (last > point + 1 && this.bytes[last - 1] === 48) last--;
      const [before, after] = [point - start - Number(this.bytes[start] === 45), Math.max(0, last - point - 1)];
      if (before + after <= maxDigits) [whole, scale] = [Math.max(whole, before), Math.max(scale, after)];
      return true;
    });
    return decimalType(Math.min(scale, maxDigits - whole));
  }
}
