// How the small writer stores each type. Frozen: see docs/values.md. The numbers are those of parquet.thrift.
import { bytesAt, type Cells, cellsOfBytes, viewOf } from "../../../protocol/values/sheet.js";
import { packBits, unpackBits } from "./encodings.js";
import type { Cursor, Struct } from "./thrift.js";

export const physicals = { boolean: 0, int32: 1, int64: 2, double: 5, bytes: 6, fixed: 7 };

const timestamp = (unit: number): Struct => ({ 8: { 1: true, 2: { [unit]: {} } } });

/** Each type's `SchemaElement`, but for its name and repetition. */
export const plainElements: Record<string, Struct> = {
  null: { 1: physicals.int32, 10: { 11: {} } },
  boolean: { 1: physicals.boolean },
  integer: { 1: physicals.int64 },
  double: { 1: physicals.double },
  text: { 1: physicals.bytes, 6: 0, 10: { 1: {} } },
  binary: { 1: physicals.bytes },
  date: { 1: physicals.int32, 6: 6, 10: { 6: {} } },
  timestamp: { 1: physicals.int64, 6: 10, 10: timestamp(2) },
  timestamp_ns: { 1: physicals.int64, 10: timestamp(3) },
};

export function elementOf(type: string): Struct | undefined {
  const [, precision, scale] = /^decimal\((\d+),(\d+)\)$/.exec(type)?.map(Number) ?? [];
  if (precision === undefined) return plainElements[type];
  return { 1: physicals.fixed, 2: 16, 6: 5, 7: scale, 8: precision, 10: { 5: { 1: scale, 2: precision } } };
}

/** Decimals are big-endian in a file. */
const reversed = (values: Uint8Array): Uint8Array => values.map((_, at) => values[at ^ 15] as number);

export function encodePlain(physical: number, cells: Cells): Uint8Array {
  const { count, values } = cells;
  if (physical === physicals.boolean)
    return packBits(
      new Uint8Array(count).map((_, at) => (values[at * 8] as number) & 1),
      1,
    );
  if (physical === physicals.int32) return values.filter((_, at) => at % 8 < 4);
  if (physical === physicals.fixed) return reversed(values);
  if (physical !== physicals.bytes) return values;
  const bytes = Buffer.alloc(values.length + count * 4);
  for (let at = 0, end = 0; at < count; at++) {
    const value = bytesAt(cells, at);
    bytes.set(value, bytes.writeUInt32LE(value.length, end));
    end += 4 + value.length;
  }
  return bytes;
}

export function decodePlain(physical: number, cursor: Cursor, count: number): Cells {
  if (physical === physicals.bytes) {
    return cellsOfBytes(Array.from({ length: count }, () => cursor.take(viewOf(cursor.take(4)).getUint32(0, true))));
  }
  if (physical === physicals.fixed) return { count, values: reversed(cursor.take(count * 16)) };
  if (physical === physicals.int64 || physical === physicals.double) return { count, values: cursor.take(count * 8) };
  const narrow =
    physical === physicals.boolean
      ? unpackBits(cursor.take(Math.ceil(count / 8)), 1, count)
      : new Int32Array(Uint8Array.from(cursor.take(count * 4)).buffer);
  return { count, values: new Uint8Array(BigInt64Array.from(narrow, BigInt).buffer) };
}

/** Longer text is left out of the statistics. */
const maxBoundBytes = 64;

function orderOf(physical: number, word: Uint8Array): number | bigint | string {
  if (physical === physicals.bytes) return Buffer.from(word).toString("latin1");
  const view = viewOf(word);
  if (physical === physicals.double) return view.getFloat64(0, true);
  if (physical !== physicals.fixed) return view.getBigInt64(0, true);
  return (view.getBigInt64(8, true) << 64n) | view.getBigUint64(0, true);
}

/** The least and greatest of some values, as statistics hold them. With a NaN among them, readers would skip rows. */
export function boundsOf(physical: number, words: Uint8Array[]): [Uint8Array, Uint8Array] | [] {
  const orders = words.map((word) => orderOf(physical, word));
  if (orders.length === 0 || orders.some(Number.isNaN)) return [];
  let [least, most] = [0, 0];
  orders.forEach((order, at) => {
    if (order < (orders[least] as typeof order)) least = at;
    if (order > (orders[most] as typeof order)) most = at;
  });
  const bound = (at: number, zero: number): Uint8Array => {
    const values = orders[at] === 0 ? new Uint8Array(Float64Array.of(zero).buffer) : (words[at] as Uint8Array);
    return physical === physicals.bytes ? values : encodePlain(physical, { count: 1, values });
  };
  const bounds: [Uint8Array, Uint8Array] = [bound(least, -0), bound(most, 0)];
  return bounds.some(({ length }) => length > maxBoundBytes) ? [] : bounds;
}
