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

function scan(column: Column, read: (start: number, end: number) => number): Scan {
  const { length } = column;
  const offsets: Int32Array = column.valueOffsets;
  const [values, validity, others] = [new Float64Array(length), new Validity(length), [] as number[]];
  for (let row = 0; row < length; row++) {
    const start = offsets[row] as number;
    const end = offsets[row + 1] as number;
    const value = start === end ? Number.NaN : read(start, end);
    if (!Number.isNaN(value)) values[row] = value;
    else if (start === end && !column.getValid(row)) validity.clear(row);
    else others.push(row);
  }
  return { values, validity, others, count: length - others.length - validity.nullCount };
}

/** Numbers of up to 15 digits, for which one division of two exact doubles rounds correctly. */
export function scanNumbers(column: Column, mark: string): Scan & { places: number } {
  const bytes: Uint8Array = column.values;
  const markByte = mark.charCodeAt(0);
  let places = 0;
  const result = scan(column, (start, end) => {
    const first = bytes[start] === minus ? start + 1 : start;
    let value = 0;
    let markAt = -1;
    for (let at = first; at < end; at++) {
      const digit = (bytes[at] as number) - 48;
      if (digit >= 0 && digit <= 9) value = value * 10 + digit;
      else if (bytes[at] === markByte && markAt < 0 && at > first && at < end - 1) markAt = at;
      else return Number.NaN;
    }
    const whole = (markAt < 0 ? end : markAt) - first;
    const scale = markAt < 0 ? 0 : end - markAt - 1;
    if (whole === 0 || whole + scale > 15 || (whole > 1 && bytes[first] === zero)) return Number.NaN;
    if (scale > places) places = scale;
    return (first > start ? -value : value) / (powersOfTen[scale] as number);
  });
  return { ...result, places };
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

/** `2026-03-04 05:06:07.123456Z` and its shorter forms, as microseconds, in the years that a double holds exactly. */
export function scanTimes(column: Column, zone: Zone | undefined): Scan {
  const bytes: Uint8Array = column.values;
  let [lastDate, midnight] = [0, Number.NaN];
  return scan(column, (at, last) => {
    const utc = bytes[last - 1] === letterZ;
    const length = last - at - (utc ? 1 : 0);
    if (length !== 19 && !(length > 20 && length <= 26 && bytes[at + 19] === point)) return Number.NaN;
    if (bytes[at + 4] !== minus || bytes[at + 7] !== minus) return Number.NaN;
    if (bytes[at + 10] !== space && bytes[at + 10] !== letterT) return Number.NaN;
    if (bytes[at + 13] !== colon || bytes[at + 16] !== colon || (zone && !utc)) return Number.NaN;
    const year = pair(bytes, at) * 100 + pair(bytes, at + 2);
    const month = pair(bytes, at + 5);
    const day = pair(bytes, at + 8);
    if ((year | month | day) < 0) return Number.NaN;
    if (year * 10_000 + month * 100 + day !== lastDate) {
      lastDate = year * 10_000 + month * 100 + day;
      midnight = year > 1700 && year < 2250 ? startOfDay(year, month, day) : Number.NaN;
    }
    const hour = pair(bytes, at + 11);
    const minute = pair(bytes, at + 14);
    const second = pair(bytes, at + 17);
    if ((hour | minute | second) < 0 || hour > 23 || minute > 59 || second > 59) return Number.NaN;
    const micros = length === 19 ? 0 : fraction(bytes, at + 20, at + length);
    return (midnight + hour * 3600 + minute * 60 + second) * 1e6 + micros;
  });
}

/** Whole doubles as 64-bit integers, without making a bigint of each. */
export function toInt64(values: Float64Array): BigInt64Array {
  const words = new Int32Array(values.length * 2);
  for (let row = 0; row < values.length; row++) {
    const value = values[row] as number;
    words[row * 2] = value | 0;
    words[row * 2 + 1] = Math.floor(value / 2 ** 32);
  }
  return new BigInt64Array(words.buffer);
}
