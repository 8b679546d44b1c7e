import { asBuffer, type Column, columnOf, readerOf, typeOf } from "./column.js";
import { type DecimalMark, formatScaled, plainNumber, rescale, toDouble, toScaled } from "./numbers.js";
import { formatTime, TimeParser } from "./time.js";
import {
  floorDivide,
  isDecimal,
  isExact,
  isNumeric,
  isTemporal,
  Misfit,
  precisionOf,
  scaleOf,
  type Type,
  type Value,
} from "./types.js";

/** Why rows are rejected, by row number. The first reason for a row stands. */
export class Reasons extends Map<number, string> {
  add(row: number, reason: string): void {
    if (!this.has(row)) this.set(row, reason);
  }

  /** Gives `read(row)`, or null and a reason where the value is a misfit. */
  attempt<T>(row: number, subject: string, read: (row: number) => T): T | null {
    try {
      return read(row);
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      this.add(row, `${subject}: ${error.message}`);
      return null;
    }
  }
}

export interface Reading {
  mark?: DecimalMark;
  times?: TimeParser;
}
type Convert = (value: NonNullable<Value>) => Value;

const nanosIn = (type: Type): bigint => (type === "date" ? 86_400_000_000_000n : type === "timestamp" ? 1000n : 1n);
const truths = /^(?:(true|t|yes|y|on|1)|false|f|no|n|off|0)$/i;
const quote = (text: string): string => JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);

/** A value as text that reads back as the same value. */
export function formatValue(type: Type, value: NonNullable<Value>): string {
  if (typeof value === "object") return asBuffer(value).toString("hex");
  if (typeof value !== "bigint") return String(value);
  if (!isTemporal(type)) return formatScaled(value, scaleOf(type));
  const time = formatTime(value * nanosIn(type));
  return type === "date" ? time.replace(/T.*/, "") : time;
}

/** Returns a check that passes on the values that `type` can hold. */
export function rangeOf(type: Type): (value: bigint) => bigint {
  const limit = isDecimal(type) ? 10n ** BigInt(precisionOf(type)) : 2n ** 63n;
  const lowest = isDecimal(type) ? 1n - limit : -limit;
  return (value) => {
    if (value >= lowest && value < limit) return value;
    throw new Misfit(`${formatScaled(value, scaleOf(type))} is out of range for ${type}`);
  };
}

/** Reads text as a type, refusing what would lose a digit. */
export function parserOf(type: Type, { mark, times = new TimeParser() }: Reading = {}): (text: string) => Value {
  const inRange = rangeOf(type);
  const refuse = (text: string, what: string): never => {
    throw new Misfit(`${quote(text)} is not ${what}`);
  };
  const number = (text: string): string => plainNumber(text, mark) ?? refuse(text, "a number");
  if (type === "double") return (text) => toDouble(number(text));
  if (isExact(type)) return (text) => inRange(toScaled(number(text), scaleOf(type)));
  if (type === "boolean") return (text) => (truths.exec(text.trim()) ?? refuse(text, "true or false"))[1] !== undefined;
  if (type === "binary")
    return (text) => (/^([\da-f]{2})*$/i.test(text) ? Buffer.from(text, "hex") : refuse(text, "hex"));
  if (isTemporal(type)) return (text) => inRange(floorDivide(times.parse(text), nanosIn(type)));
  return (text) => text;
}

/** SQL's cast, which rounds numbers, for values that are not null. Nothing if there is no such cast. */
export function converter(from: Type, to: Type, reading: Reading = {}): Convert | undefined {
  if (from === to || from === "null") return (value) => value;
  const inRange = rangeOf(to);
  const text = (value: NonNullable<Value>): string => formatValue(from, value);
  if (to === "text") return text;
  if (from === "text") return parserOf(to, reading) as Convert;
  if (isTemporal(from) && isTemporal(to)) {
    return (value) => inRange(floorDivide((value as bigint) * nanosIn(from), nanosIn(to)));
  }
  if (from === "boolean" && isNumeric(to)) {
    return (value) => (to === "double" ? Number(value) : rescale(BigInt(value as boolean), 0, scaleOf(to)));
  }
  if (!isNumeric(from)) return undefined;
  if (to === "boolean") return (value) => Number(value) !== 0;
  if (to === "double") return scaleOf(from) === 0 ? Number : (value) => Number(text(value));
  if (isTemporal(to)) {
    const parse = parserOf(to, reading);
    return (value) => parse(text(value));
  }
  if (!isExact(to)) return undefined;
  const scale = scaleOf(to);
  if (from === "double") return (value) => inRange(toScaled(String(value), scale, true));
  return (value) => inRange(rescale(value as bigint, scaleOf(from), scale));
}

/** Casts a column. A value that does not fit becomes null, and its row gets a reason. */
export function convertColumn(name: string, column: Column, to: Type, reasons: Reasons, reading?: Reading): Column {
  const from = typeOf(column);
  if (from === to) return column;
  const convert = converter(from, to, reading);
  const read = readerOf(column);
  const cast = (row: number): Value => {
    const value = read(row);
    if (value !== null && !convert) throw new Misfit(`${from} cannot become ${to}`);
    return value === null || !convert ? null : convert(value);
  };
  return columnOf(
    to,
    Array.from({ length: column.length }, (_, row) => reasons.attempt(row, name, cast)),
  );
}

/** Each row's value as text, or null. */
export function textReader(column: Column): (row: number) => string | null {
  const [type, read] = [typeOf(column), readerOf(column)];
  return (row) => {
    const value = read(row);
    return value === null ? null : formatValue(type, value);
  };
}

/** Text that is the same for equal values of different types, such as 2, 2.0 and "2". */
export function canonical(type: Type, value: NonNullable<Value>): string {
  const text = formatValue(type, value);
  return scaleOf(type) > 0 ? text.replace(/\.?0+$/, "") : text;
}
