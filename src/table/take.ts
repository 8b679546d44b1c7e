import { DataType } from "apache-arrow";
import { type Column, columnOf, nullColumn, readerOf, typeOf, Validity } from "./column.js";

/** Row numbers. A negative one stands for a row of nulls. */
export type Rows = readonly number[] | Int32Array;

function takeOffsets(source: Int32Array, rows: Int32Array): Int32Array {
  const offsets = new Int32Array(rows.length + 1);
  for (let at = 0, size = 0; at < rows.length; at++) {
    const row = rows[at] as number;
    if (row >= 0) size += (source[row + 1] as number) - (source[row] as number);
    offsets[at + 1] = size;
  }
  return offsets;
}

function takeBytes(values: Uint8Array, source: Int32Array, rows: Int32Array, size: number): Uint8Array {
  const bytes = new Uint8Array(size);
  let to = 0;
  for (let at = 0; at < rows.length; at++) {
    const row = rows[at] as number;
    if (row < 0) continue;
    for (let from = source[row] as number, end = source[row + 1] as number; from < end; ) {
      bytes[to++] = values[from++] as number;
    }
  }
  return bytes;
}

function copyUnits<Units extends Int32Array | Uint8Array>(
  source: Units,
  rows: Int32Array,
  units: number,
  taken: Units,
): void {
  for (let at = 0; at < rows.length; at++) {
    const from = (rows[at] as number) * units;
    if (from >= 0) for (let unit = 0; unit < units; unit++) taken[at * units + unit] = source[from + unit] as number;
  }
}

function validityOf(column: Column, rows: Int32Array): Validity {
  const validity = new Validity(rows.length);
  const hasNulls = column.nullCount > 0;
  for (let at = 0; at < rows.length; at++) {
    const row = rows[at] as number;
    if (row < 0 || (hasNulls && !column.getValid(row))) validity.clear(at);
  }
  return validity;
}

/** Copies fixed-width values as whole words where it can, which also spares making a bigint of each. */
function takeFixed({ values, stride, ArrayType }: Column, rows: Int32Array): ArrayBufferView {
  const width = stride * values.BYTES_PER_ELEMENT;
  const Unit = width % 4 === 0 && values.byteOffset % 4 === 0 ? Int32Array : Uint8Array;
  const units = width / Unit.BYTES_PER_ELEMENT;
  const source = new Unit(values.buffer, values.byteOffset, Math.floor(values.byteLength / Unit.BYTES_PER_ELEMENT));
  const taken = new Unit(rows.length * units);
  copyUnits(source, rows, units, taken);
  return new ArrayType(taken.buffer);
}

const fixedWidth = [
  DataType.isInt,
  DataType.isFloat,
  DataType.isDecimal,
  DataType.isDate,
  DataType.isTime,
  DataType.isTimestamp,
  DataType.isDuration,
  DataType.isFixedSizeBinary,
];

const span = (from: number, to: number): number[] => Array.from({ length: to - from }, (_, at) => from + at);

/** The given rows of a column, in that order, with its Arrow type kept. Arrow's JavaScript library has no such kernel. */
export function takeColumn(column: Column, given: Rows): Column {
  const { type, valueOffsets, stride } = column;
  if (DataType.isNull(type)) return nullColumn(given.length);
  const rows = given instanceof Int32Array ? given : new Int32Array(given);
  const validity = validityOf(column, rows);
  const children = (inner: Rows): Column[] => column.children.map((child) => takeColumn(child, inner));
  if (fixedWidth.some((is) => is(type))) return validity.column(type, takeFixed(column, rows));
  if (DataType.isUtf8(type) || DataType.isBinary(type)) {
    const offsets = takeOffsets(valueOffsets, rows);
    return validity.column(type, takeBytes(column.values, valueOffsets, rows, offsets.at(-1) ?? 0), offsets);
  }
  if (DataType.isStruct(type)) return validity.column(type, undefined, undefined, children(rows));
  if (DataType.isList(type) || DataType.isMap(type)) {
    const inner = [...rows].flatMap((row) => (row < 0 ? [] : span(valueOffsets[row], valueOffsets[row + 1])));
    return validity.column(type, undefined, takeOffsets(valueOffsets, rows), children(inner));
  }
  if (DataType.isFixedSizeList(type)) {
    const inner = [...rows].flatMap((row) => span(row * stride, (row + 1) * stride));
    return validity.column(type, undefined, undefined, children(inner));
  }
  const read = readerOf(column);
  return columnOf(
    typeOf(column),
    Array.from(rows, (row) => (row < 0 ? null : read(row))),
  );
}
