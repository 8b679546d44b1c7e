// Fast paths that read the usual spellings straight from a text column's bytes. Each leaves the rows that it is not
// sure of to the general parsers, which define the result.
import { type Column, Validity } from "./column.js";
import { startOfDay } from "./time.js";
import type { Zone } from "./zone.js";

const minus = 0x2d;
const point = 0x2e;
const zero = 0x30;
const colon = 0x3a;
const space = 0x20;
const letterT = 0x54;
const letterZ = 0x5a;
const powersOfTen = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

export interface Scan {
  values: Float64Array;
  validity: Validity;
  /** Rows that hold something else. */
  others: number[];
  /** How many rows were read. */
  count: number;
}

function emptyScan({ length }: Column): Scan {
  return { values: new Float64Array(length), validity: new Validity(length), others: [], count: length };
}

function leave(scan: Scan, column: Column, row: number): void {
  scan.count--;
  if (column.getValid(row)) scan.others.push(row);
  else scan.validity.clear(row);
}

/** Numbers of up to 15 digits, for which one division of two exact doubles rounds correctly. */
export function scanNumbers(column: Column, mark: string): Scan & { places: number } {
  const scan = emptyScan(column);
  const { values } = scan;
  const bytes: Uint8Array = column.values;
  const offsets: Int32Array = column.valueOffsets;
  const markByte = mark.charCodeAt(0);
  let places = 0;
  for (let row = 0; row < values.length; row++) {
    const start = offsets[row] as number;
    const end = offsets[row + 1] as number;
    const first = start < end && bytes[start] === minus ? start + 1 : start;
    let value = 0;
    let markAt = -1;
    let at = first;
    for (; at < end; at++) {
      const digit = (bytes[at] as number) - zero;
      if (digit >>> 0 <= 9) value = value * 10 + digit;
      else if (bytes[at] === markByte && markAt < 0 && at > first && at < end - 1) markAt = at;
      else break;
    }
    const whole = (markAt < 0 ? end : markAt) - first;
    const scale = markAt < 0 ? 0 : end - markAt - 1;
    if (at < end || whole === 0 || whole + scale > 15 || (whole > 1 && bytes[first] === zero)) {
      leave(scan, column, row);
      continue;
    }
    if (scale > places) places = scale;
    values[row] = (first > start ? -value : value) / (powersOfTen[scale] as number);
  }
  return { ...scan, places };
}

/** Two digits as a number, or a large negative one, which keeps the arithmetic on small integers. */
function pair(bytes: Uint8Array, at: number): number {
  const tens = (bytes[at] as number) - zero;
  const units = (bytes[at + 1] as number) - zero;
  return tens >>> 0 > 9 || units >>> 0 > 9 ? -100_000 : tens * 10 + units;
}

function fraction(bytes: Uint8Array, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = (bytes[at] as number) - zero;
    if (digit >>> 0 > 9) return Number.NaN;
    value = value * 10 + digit;
  }
  return value * (powersOfTen[6 - (end - start)] as number);
}

function isLaidOut(bytes: Uint8Array, at: number, length: number): boolean {
  if (length !== 19 && !(length > 20 && length <= 26 && bytes[at + 19] === point)) return false;
  const isDate = bytes[at + 4] === minus && bytes[at + 7] === minus;
  const isClock = bytes[at + 13] === colon && bytes[at + 16] === colon;
  return isDate && isClock && (bytes[at + 10] === space || bytes[at + 10] === letterT);
}

/** `2026-03-04 05:06:07.123456Z` and its shorter forms, as microseconds, in the years that a double holds exactly. */
export function scanTimes(column: Column, zone: Zone | undefined): Scan {
  const bytes: Uint8Array = column.values;
  const offsets: Int32Array = column.valueOffsets;
  const scan = emptyScan(column);
  const { values } = scan;
  let lastDate = 0;
  let midnight = Number.NaN;
  for (let row = 0; row < values.length; row++) {
    const at = offsets[row] as number;
    const last = offsets[row + 1] as number;
    const utc = last > at && bytes[last - 1] === letterZ;
    const length = last - at - (utc ? 1 : 0);
    if ((zone && !utc && zone.fixed === undefined) || !isLaidOut(bytes, at, length)) {
      leave(scan, column, row);
      continue;
    }
    const year = pair(bytes, at) * 100 + pair(bytes, at + 2);
    const month = pair(bytes, at + 5);
    const day = pair(bytes, at + 8);
    const date = (year | month | day) < 0 ? 0 : year * 10_000 + month * 100 + day;
    if (date !== lastDate)
      midnight = date > 0 && year > 1700 && year < 2250 ? startOfDay(year, month, day) : Number.NaN;
    lastDate = date;
    const hour = pair(bytes, at + 11);
    const minute = pair(bytes, at + 14);
    const second = pair(bytes, at + 17);
    const micros = length === 19 ? 0 : fraction(bytes, at + 20, at + length);
    const time = (midnight + hour * 3600 + minute * 60 + second - (utc ? 0 : (zone?.fixed ?? 0))) * 1e6 + micros;
    if ((hour | minute | second) < 0 || hour > 23 || minute > 59 || second > 59 || Number.isNaN(time))
      leave(scan, column, row);
    else values[row] = time;
  }
  return scan;
}

/** Whole doubles as 64-bit integers, without making a bigint of each. */
export function toInt64(values: Float64Array): BigInt64Array {
  const words = new Int32Array(values.length * 2);
  const integers = new BigInt64Array(words.buffer);
  for (let row = 0; row < values.length; row++) {
    const value = values[row] as number;
    words[row * 2] = value | 0;
    words[row * 2 + 1] = Math.floor(value / 2 ** 32);
  }
  return integers;
}
