// Between Arrow's batches and sheets. Only child processes load this.
import * as arrow from "apache-arrow";
import { joinSheets } from "../../../protocol/values/join.js";
import { type Cells, type Field, type Sheet, storageOf, widths } from "../../../protocol/values/sheet.js";
import { type Batch, batchOf } from "../batch.js";
import { asBuffer, type Column, Validity } from "../column.js";

const { DataType, TimeUnit } = arrow;

const arrowTypes = new Map<string, arrow.DataType>([
  ["null", new arrow.Null()],
  ["boolean", new arrow.Bool()],
  ["integer", new arrow.Int64()],
  ["uint64", new arrow.Uint64()],
  ["double", new arrow.Float64()],
  ["float", new arrow.Float32()],
  ["text", new arrow.Utf8()],
  ["binary", new arrow.Binary()],
  ["date", new arrow.DateDay()],
  ...([8, 16, 32] as const).flatMap((bits): [string, arrow.DataType][] => [
    [`int${bits}`, new arrow.Int(true, bits)],
    [`uint${bits}`, new arrow.Int(false, bits)],
  ]),
  ...Object.entries({ _ms: TimeUnit.MILLISECOND, "": TimeUnit.MICROSECOND, _ns: TimeUnit.NANOSECOND }).flatMap(
    ([suffix, unit]): [string, arrow.DataType][] => [
      [`timestamp${suffix}`, new arrow.Timestamp(unit, "UTC")],
      [`local_timestamp${suffix}`, new arrow.Timestamp(unit)],
    ],
  ),
]);
const names = new Map([...arrowTypes].map(([name, type]) => [String(type), name]));

function nameOf(type: arrow.DataType): string | undefined {
  if (!DataType.isDecimal(type)) return names.get(String(type));
  const name = `decimal(${type.precision},${type.scale})`;
  return type.bitWidth === 128 && storageOf(name) ? name : undefined;
}

function typeNamed(name: string): arrow.DataType {
  const [precision, scale] = name.match(/\d+/g)?.map(Number) ?? [];
  return arrowTypes.get(name) ?? new arrow.Decimal(scale as number, precision as number, 128);
}

const widthOf = (name: string): number => widths[storageOf(name) ?? "bytes"];
const isNarrow = (type: arrow.DataType): boolean => !DataType.isDecimal(type) && type.ArrayType.BYTES_PER_ELEMENT < 8;
const aligned = (bytes: Uint8Array): Uint8Array => (bytes.byteOffset % 8 === 0 ? bytes : Uint8Array.from(bytes));

/** Copies fixed-width values from the `from` rows to the `to` rows. One of the two is left out, and counts from 0. */
function move(source: Uint8Array, width: number, length: number, from?: Int32Array, to?: Int32Array): Uint8Array {
  const { buffer, byteOffset } = aligned(source);
  const [words, size] = [new Int32Array(buffer, byteOffset, source.length / 4), width / 4];
  const moved = new Int32Array(length * size);
  for (let at = 0, count = (from ?? to)?.length ?? 0; at < count; at++) {
    const [start, end] = [(from ? (from[at] as number) : at) * size, (to ? (to[at] as number) : at) * size];
    for (let word = 0; word < size; word++) moved[end + word] = words[start + word] as number;
  }
  return new Uint8Array(moved.buffer);
}

function bytesOf({ values, valueOffsets, length }: Column, rows?: Int32Array): Pick<Cells, "values" | "ends"> {
  if (!rows && valueOffsets[0] === 0)
    return { values: values.subarray(0, valueOffsets[length]), ends: valueOffsets.subarray(1, length + 1) };
  const ends = new Int32Array(rows?.length ?? length);
  for (let at = 0, size = 0; at < ends.length; at++) {
    const row = rows?.[at] ?? at;
    size += valueOffsets[row + 1] - valueOffsets[row];
    ends[at] = size;
  }
  const all: Uint8Array = values.subarray(valueOffsets[0], valueOffsets[length]);
  if (!rows || all.length === (ends.at(-1) ?? 0)) return { values: all, ends };
  // A null may have bytes under it.
  return {
    values: Buffer.concat(Array.from(rows, (row) => values.subarray(valueOffsets[row], valueOffsets[row + 1]))),
    ends,
  };
}

/** Every row's value, at the width of its storage. */
function widened({ type, values, length, offset }: Column, width: number): Uint8Array {
  if (!isNarrow(type)) return asBuffer(values).subarray(0, length * width);
  if (DataType.isFloat(type)) return asBuffer(new Float64Array(values.subarray(0, length)));
  const [words, isBool] = [new Int32Array(length * 2), DataType.isBool(type)];
  for (let row = 0; row < length; row++) {
    const value = isBool ? (values[(offset + row) >> 3] >> ((offset + row) & 7)) & 1 : values[row];
    words[row * 2] = value;
    words[row * 2 + 1] = value < 0 ? -1 : 0;
  }
  return asBuffer(words);
}

function cellsOf(column: Column, width: number): Cells {
  if (DataType.isNull(column.type)) return { count: 0, rows: new Int32Array(), values: new Uint8Array() };
  const count = column.length - column.nullCount;
  const rows = count < column.length ? new Int32Array(count) : undefined;
  for (let row = 0, at = 0; rows && at < count; row++) if (column.getValid(row)) rows[at++] = row;
  if (width === 0) return { count, rows, ...bytesOf(column, rows) };
  const values = widened(column, width);
  return { count, rows, values: rows ? move(values, width, count, rows) : values };
}

export function metadataOf({ metadata }: arrow.Field): Pick<Field, "metadata"> {
  return metadata.size > 0 ? { metadata: Object.fromEntries(metadata) } : {};
}

/** Batches of one schema as a sheet, unless a column is a list, a struct or of another type that sheets lack. */
export function sheetOf(batches: Batch[]): Sheet | undefined {
  const fields: Field[] = [];
  for (const field of batches[0]?.schema.fields ?? []) {
    const type = nameOf(field.type);
    if (!type) return undefined;
    fields.push({ name: field.name, type, ...metadataOf(field) });
  }
  if (fields.length === 0) return undefined;
  const sizes = fields.map(({ type }) => widthOf(type));
  const columnsOf = ({ data }: Batch): Cells[] =>
    data.children.map((column, at) => cellsOf(column, sizes[at] as number));
  return joinSheets(batches.map((batch) => ({ fields, length: batch.numRows, columns: columnsOf(batch) })));
}

export function columnOfCells(name: string, { rows, values, ends }: Cells, length: number): Column {
  const type = typeNamed(name);
  if (DataType.isNull(type)) return arrow.makeData({ type, length });
  const validity = new Validity(length);
  for (let row = 0, at = 0; rows && row < length; row++) {
    if (rows[at] === row) at++;
    else validity.clear(row);
  }
  if (ends) {
    const offsets = new Int32Array(length + 1);
    if (!rows) offsets.set(ends.subarray(0, length), 1);
    for (let row = 0, at = 0; rows && row < length; row++) {
      offsets[row + 1] = (rows[at] === row ? ends[at++] : offsets[row]) as number;
    }
    return validity.column(type, values, offsets);
  }
  const {
    buffer,
    byteOffset,
    length: size,
  } = rows ? move(values, widthOf(name), length, undefined, rows) : aligned(values);
  if (!isNarrow(type))
    return validity.column(type, new type.ArrayType(buffer, byteOffset, size / type.ArrayType.BYTES_PER_ELEMENT));
  if (DataType.isFloat(type))
    return validity.column(type, new Float32Array(new Float64Array(buffer, byteOffset, length)));
  const words = new Int32Array(buffer, byteOffset, length * 2);
  const lowWords = new Int32Array(length).map((_, row) => words[row * 2] as number);
  return validity.column(type, DataType.isBool(type) ? arrow.util.packBools(lowWords) : new type.ArrayType(lowWords));
}

/** Without the columns' metadata. */
export function batchOfSheet({ fields, length, columns }: Sheet): Batch {
  return batchOf(fields.map(({ name, type }, index) => [name, columnOfCells(type, columns[index] as Cells, length)]));
}
