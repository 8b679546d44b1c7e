// No Arrow here: the daemon reads type names in pipeline files.

export type DecimalType = `decimal(${number},${number})`;

/** A column as steps see it. `null` is the type of a column that has held nothing yet. */
export type Type =
  "null" | "boolean" | "integer" | "double" | DecimalType | "text" | "binary" | "date" | "timestamp" | "timestamp_ns";

/** Integers, unscaled decimals, days and timestamps are all `bigint`, so that no digit is lost. */
export type Value = null | boolean | bigint | number | string | Uint8Array;

/** A value that does not fit. It costs its row, never the run. */
export class Misfit extends Error {}

export const maxDigits = 38;
export const decimalType = (scale: number): DecimalType => `decimal(${maxDigits},${scale})`;
export const isDecimal = (type: Type): type is DecimalType => type.startsWith("decimal");
export const isExact = (type: Type): boolean => type === "integer" || isDecimal(type);
export const isNumeric = (type: Type): boolean => type === "double" || isExact(type);
export const isTemporal = (type: Type): boolean => type === "date" || type.startsWith("timestamp");
export const precisionOf = (type: DecimalType): number => Number.parseInt(type.slice("decimal(".length), 10);
export const scaleOf = (type: Type): number =>
  isDecimal(type) ? Number.parseInt(type.slice(type.indexOf(",") + 1), 10) : 0;

const spellings: [Type, RegExp][] = [
  ["boolean", /^bool(ean)?$/],
  ["integer", /^(integer|(big|small)?int|int(2|4|8|16|32|64))$/],
  ["double", /^(double|real|number|float(4|8|32|64)?)$/],
  ["text", /^(text|string|varchar)$/],
  ["binary", /^(binary|blob|bytea)$/],
  ["date", /^date$/],
  ["timestamp", /^(timestamp(tz)?|datetime)$/],
  ["timestamp_ns", /^timestamp_ns$/],
];

export const typeNames = "boolean, integer, double, decimal(P,S), text, binary, date, timestamp or timestamp_ns";

/** A type from its name here or in SQL. */
export function parseType(name: string): Type | undefined {
  const text = name.toLowerCase().replaceAll(" ", "");
  if (text === "uint64" || text === "ubigint") return "decimal(20,0)";
  const [, precision, scale = "0"] = /^(?:decimal|numeric)\((\d+)(?:,(\d+))?\)$/.exec(text) ?? [];
  if (precision === undefined) return spellings.find(([, pattern]) => pattern.test(text))?.[0];
  const [p, s] = [Number(precision), Number(scale)];
  return p >= 1 && p <= maxDigits && s <= p ? `decimal(${p},${s})` : undefined;
}

/** The type in which values of both can be compared or combined, by SQL's rules. */
export function commonType(a: Type, b: Type): Type | undefined {
  if (a === b || b === "null") return a;
  if (a === "null") return b;
  if (isExact(a) && isExact(b)) return decimalType(Math.max(scaleOf(a), scaleOf(b)));
  if (isNumeric(a) && isNumeric(b)) return "double";
  if (isTemporal(a) && isTemporal(b))
    return a === "timestamp_ns" || b === "timestamp_ns" ? "timestamp_ns" : "timestamp";
  return undefined;
}

/** Orders two values of one type. NaN is above every number, as in SQL. */
export function compareValues(a: NonNullable<Value>, b: NonNullable<Value>): number {
  if (typeof a === "object") return Buffer.compare(a, b as Uint8Array);
  if (a < b) return -1;
  if (a > b) return 1;
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

export function floorDivide(a: bigint, b: bigint): bigint {
  return a / b - (a % b < 0n ? 1n : 0n);
}
