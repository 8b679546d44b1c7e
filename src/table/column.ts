import * as arrow from "apache-arrow";
import { stringify } from "lossless-json";
import { isDecimal, precisionOf, scaleOf, type Type, type Value } from "./types.js";

export type Column = arrow.Data;
export type Reader = (row: number) => Value;

const { DataType, TimeUnit } = arrow;

/** Lists, structs, maps and other Arrow types pass through steps as they are, and read as JSON text. */
export function typeOf({ type }: { type: arrow.DataType }): Type {
  if (DataType.isDictionary(type)) return typeOf({ type: type.dictionary });
  if (DataType.isNull(type)) return "null";
  if (DataType.isBool(type)) return "boolean";
  if (DataType.isInt(type)) return type.bitWidth === 64 && !type.isSigned ? "decimal(20,0)" : "integer";
  if (DataType.isFloat(type)) return "double";
  if (DataType.isDecimal(type)) return `decimal(${type.precision},${type.scale})`;
  if (DataType.isTimestamp(type)) return type.unit === TimeUnit.NANOSECOND ? "timestamp_ns" : "timestamp";
  if (DataType.isDate(type)) return "date";
  const binary = DataType.isBinary(type) || DataType.isLargeBinary(type) || DataType.isFixedSizeBinary(type);
  return binary ? "binary" : "text";
}

export function arrowType(type: Type): arrow.DataType {
  if (isDecimal(type)) return new arrow.Decimal(scaleOf(type), precisionOf(type), 128);
  return plainTypes[type];
}

const plainTypes = {
  null: new arrow.Null(),
  boolean: new arrow.Bool(),
  integer: new arrow.Int64(),
  double: new arrow.Float64(),
  text: new arrow.Utf8(),
  binary: new arrow.Binary(),
  date: new arrow.DateDay(),
  timestamp: new arrow.TimestampMicrosecond("UTC"),
  timestamp_ns: new arrow.TimestampNanosecond("UTC"),
};

/** A unit rides on a column's type, so that it stays through steps that keep the values and goes when they change. */
export const unitOf = ({ type }: Column): string | undefined => (type as { unit_of_measure?: string }).unit_of_measure;

export function withUnit(column: Column, unit: string | undefined): Column {
  if (!unit) return column;
  const type = Object.assign(Object.create(Object.getPrototypeOf(column.type)), column.type, { unit_of_measure: unit });
  return column.clone(type);
}

export const asBuffer = (bytes: ArrayBufferView): Buffer =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

function validReader(column: Column): Reader {
  const { type, values, valueOffsets, stride } = column;
  if (DataType.isDictionary(type)) {
    const words = column.dictionary?.data.flatMap(valuesOf) ?? [];
    return (row) => words[Number(values[row])] ?? null;
  }
  if (DataType.isUtf8(type)) {
    const bytes = asBuffer(values);
    return (row) => bytes.toString("utf8", valueOffsets[row], valueOffsets[row + 1]);
  }
  if (DataType.isInt(type)) return type.bitWidth === 64 ? (row) => values[row] : (row) => BigInt(values[row]);
  if (DataType.isFloat(type) && type.precision !== arrow.Precision.HALF) return (row) => values[row];
  if (DataType.isTimestamp(type)) {
    const scale = [1_000_000n, 1000n][type.unit];
    return scale ? (row) => values[row] * scale : (row) => values[row];
  }
  if (DataType.isDate(type)) {
    return type.unit === arrow.DateUnit.DAY ? (row) => BigInt(values[row]) : (row) => values[row] / 86_400_000n;
  }
  if (DataType.isDecimal(type)) {
    return (row) => {
      let value = 0n;
      for (let word = stride - 1; word >= 0; word--) value = (value << 32n) | BigInt(values[row * stride + word]);
      return BigInt.asIntN(stride * 32, value);
    };
  }
  const vector = new arrow.Vector([column]);
  if (typeOf(column) !== "text") return (row) => vector.get(row);
  return (row) => {
    const value = vector.get(row);
    return typeof value === "string" ? value : (stringify(value) ?? null);
  };
}

export function readerOf(column: Column): Reader {
  if (DataType.isNull(column.type)) return () => null;
  const read = validReader(column);
  return column.nullCount === 0 ? read : (row) => (column.getValid(row) ? read(row) : null);
}

export function valuesOf(column: Column): Value[] {
  const read = readerOf(column);
  return Array.from({ length: column.length }, (_, row) => read(row));
}

/** Arrow's bitmap of which rows hold a value, with the count of those that do not. */
export class Validity {
  readonly nullBitmap: Uint8Array;
  nullCount = 0;

  constructor(readonly length: number) {
    this.nullBitmap = new Uint8Array(((length + 63) >> 6) << 3).fill(255);
  }

  clear(row: number): void {
    this.nullBitmap[row >> 3] = (this.nullBitmap[row >> 3] as number) & ~(1 << (row & 7));
    this.nullCount++;
  }

  column(type: arrow.DataType, values?: ArrayBufferView, offsets?: Int32Array, children?: Column[]): Column {
    const buffers = [offsets, values, this.nullBitmap] as unknown as Column["buffers"];
    return new arrow.Data(type, 0, this.length, this.nullCount, buffers, children);
  }
}

function packBytes(values: readonly Value[]): [Uint8Array, Int32Array] {
  const offsets = new Int32Array(values.length + 1);
  let size = 0;
  for (const value of values) if (value !== null) size += Buffer.byteLength(value as string | Uint8Array);
  const bytes = Buffer.allocUnsafeSlow(size);
  let at = 0;
  values.forEach((value, row) => {
    if (typeof value === "string") at += bytes.write(value, at);
    else if (value !== null) at += asBuffer(value as Uint8Array).copy(bytes, at);
    offsets[row + 1] = at;
  });
  return [bytes, offsets];
}

function pack(type: Type, values: readonly Value[]): [ArrayBufferView, Int32Array?] {
  if (type === "text" || type === "binary") return packBytes(values);
  if (type === "boolean") return [arrow.util.packBools(values)];
  if (type === "double") return [new Float64Array(values as number[])];
  if (type === "date") return [Int32Array.from(values, Number)];
  const words = isDecimal(type) ? 2 : 1;
  const packed = new BigInt64Array(values.length * words);
  values.forEach((value, row) => {
    if (value === null) return;
    packed[row * words] = value as bigint;
    if (words === 2) packed[row * 2 + 1] = (value as bigint) >> 64n;
  });
  return [words === 2 ? new Uint32Array(packed.buffer) : packed];
}

/** `values` must be in the form that `Value` gives for `type`, and within its range. */
export function columnOf(type: Type, values: readonly Value[]): Column {
  if (type === "null") return arrow.makeData({ type: plainTypes.null, length: values.length });
  const validity = new Validity(values.length);
  for (let row = 0; row < values.length; row++) if (values[row] === null) validity.clear(row);
  return validity.column(arrowType(type), ...pack(type, values));
}

export const nullColumn = (length: number, type: Type = "null"): Column => columnOf(type, Array(length).fill(null));
