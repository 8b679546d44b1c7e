import { parse as parseArray } from "postgres-array";
import { epochDays, epochMicros, type Scalar, scalars } from "../../../src/sql/results/postgres/types.js";
import { sqlError } from "../wire/errors.js";
import { Fields, utf8Of } from "../wire/messages.js";

/** A parameter as DuckDB gets it: a value to bind, and the cast around its place. No part of the value is in `sql`. */
export interface Parameter {
  sql: string;
  value: string | null;
}

type Type = [scalar: Scalar, isArray: boolean];

const types = new Map<number, Type>([
  ...Object.entries(scalars).flatMap(([scalar, { oid, array }]): [number, Type][] => [
    [oid, [scalar as Scalar, false]],
    [array, [scalar as Scalar, true]],
  ]),
  // None given, name, unknown, char and varchar.
  ...[0, 19, 705, 1042, 1043].map((oid): [number, Type] => [oid, ["text", false]]),
  [1015, ["text", true]],
]);

const invalid = (scalar: Scalar): Error => sqlError("22P02", `A parameter is not a valid ${scalar}.`);

function isoOf(micros: bigint): string {
  const fraction = ((micros % 1_000_000n) + 1_000_000n) % 1_000_000n;
  const date = new Date(Number((micros - fraction) / 1000n));
  if (Number.isNaN(date.getTime())) throw sqlError("22008", "A parameter's time is out of range.");
  return `${date.toISOString().replace(/^\+/, "").slice(0, -5)}.${String(fraction).padStart(6, "0")}`;
}

function timestamp(bytes: Buffer): string {
  const micros = bytes.readBigInt64BE();
  if (micros === 2n ** 63n - 1n) return "infinity";
  return micros === -(2n ** 63n) ? "-infinity" : isoOf(micros + epochMicros);
}

function date(bytes: Buffer): string {
  const days = bytes.readInt32BE();
  if (Math.abs(days) >= 2 ** 31 - 1) return days < 0 ? "-infinity" : "infinity";
  return isoOf(BigInt(days + epochDays) * 86_400_000_000n).replace(/T.*/, "");
}

function numeric(bytes: Buffer): string {
  const fields = new Fields(bytes);
  const [count, weight, sign, scale] = [
    fields.uint16(),
    fields.bytes(2).readInt16BE(),
    fields.uint16(),
    fields.uint16(),
  ];
  if (sign > 0x4000) return sign === 0xd000 ? "Infinity" : sign === 0xf000 ? "-Infinity" : "NaN";
  const groups = fields.list(() => fields.uint16(), count);
  if (groups.some((group) => group > 9999)) throw invalid("numeric");
  const digits = groups.map((group) => String(group).padStart(4, "0")).join("");
  const exponent = (weight + 1 - count) * 4;
  // The last group may go on past the scale, with zeros.
  const spare = Math.min(Math.max(0, -exponent - scale), 3);
  return `${sign ? "-" : ""}0${digits.slice(0, digits.length - spare)}e${exponent + spare}`;
}

const double = (value: number): string => (Object.is(value, -0) ? "-0" : String(value));

/** Each gives the value in PostgreSQL's text form. */
const fromBinary: Record<Scalar, (bytes: Buffer) => string> = {
  bool: (bytes) => String(bytes[0] !== 0),
  bytea: (bytes) => `\\x${bytes.toString("hex")}`,
  int2: (bytes) => String(bytes.readInt16BE()),
  int4: (bytes) => String(bytes.readInt32BE()),
  int8: (bytes) => String(bytes.readBigInt64BE()),
  float4: (bytes) => double(bytes.readFloatBE()),
  float8: (bytes) => double(bytes.readDoubleBE()),
  text: utf8Of,
  json: utf8Of,
  uuid: (bytes) => bytes.toString("hex"),
  time: (bytes) => isoOf(bytes.readBigInt64BE()).replace(/.*T/, ""),
  timestamptz: (bytes) => timestamp(bytes).replace(/\d$/, "$&Z"),
  interval: (bytes) =>
    `${bytes.readInt32BE(12)} months ${bytes.readInt32BE(8)} days ${bytes.readBigInt64BE()} microseconds`,
  timestamp,
  date,
  numeric,
};

function decode(scalar: Scalar, bytes: Buffer): string {
  if (scalars[scalar].size > 0 && bytes.length !== scalars[scalar].size) throw invalid(scalar);
  return fromBinary[scalar](bytes);
}

function itemsOf(scalar: Scalar, bytes: Buffer, isBinary: boolean): (string | null)[] {
  const flatOnly = (): Error => sqlError("0A000", "An array parameter must have one dimension, as in {1,2}.");
  if (!isBinary) {
    const text = utf8Of(bytes).trim();
    if (!/^\{(?!\s*\{)/.test(text) || !text.endsWith("}")) throw flatOnly();
    const items: unknown[] = parseArray(text);
    if (items.some(Array.isArray)) throw flatOnly();
    return items as (string | null)[];
  }
  const fields = new Fields(bytes);
  const [dimensions] = fields.list(() => fields.int32(), 3);
  if (dimensions === 0) return [];
  if (dimensions !== 1) throw flatOnly();
  const [count] = fields.list(() => fields.int32(), 2);
  return fields.list(() => fields.value(), count).map((item) => item && decode(scalar, item));
}

const notFinite = /^[-+]?(nan|inf)/i;
const tooManyDigits = (): Error => sqlError("22003", "A numeric parameter has more than 38 digits.");

/** DuckDB refuses a decimal whose digits fit only once its exponent is applied. */
function withoutExponent(text: string): string {
  const [, sign, whole = "", fraction = "", exponent = "0"] =
    /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i.exec(text) ?? [];
  if (sign === undefined) throw invalid("numeric");
  const [digits, shift] = [(whole + fraction).replace(/^0+/, ""), Number(exponent) - fraction.length];
  if (Math.abs(shift) > 38) throw tooManyDigits();
  if (shift >= 0) return digits ? sign + digits + "0".repeat(shift) : "0";
  const padded = digits.padStart(1 - shift, "0");
  return `${sign}${padded.slice(0, shift)}.${padded.slice(shift)}`;
}

/** The narrowest decimal that holds all these numbers exactly. */
function decimalFor(texts: string[]): string {
  if (texts.some((text) => notFinite.test(text))) return "DOUBLE";
  let [before, scale] = [0, 0];
  for (const text of texts) {
    const [whole = "", fraction = ""] = text.replace(/^[-+]?0?/, "").split(".");
    [before, scale] = [Math.max(before, whole.length), Math.max(scale, fraction.length)];
  }
  if (before + scale > 38) throw tooManyDigits();
  return `DECIMAL(${Math.max(1, before + scale)},${scale})`;
}

function forDuckdb(scalar: Scalar, text: string): string {
  // DuckDB would round it.
  if (/^int\d/.test(scalar) && !/^[-+]?\d+$/.test(text.trim())) throw invalid(scalar);
  if (scalar === "numeric" && !notFinite.test(text)) return withoutExponent(text.trim());
  if (scalar !== "bytea") return text;
  if (!/^\\x[\da-f]*$/i.test(text) || text.length % 2 === 1) throw invalid(scalar);
  return text.slice(2).replace(/../g, "\\x$&");
}

export function parameterOf(number: number, oid: number, bytes: Buffer | null, isBinary: boolean): Parameter {
  const type = types.get(oid);
  if (!type && isBinary && bytes)
    throw sqlError("0A000", `Send $${number} as text: the hub cannot read its type, ${oid}.`);
  const [scalar, isArray] = type ?? ["text", false];
  const given = !bytes ? [] : isArray ? itemsOf(scalar, bytes, isBinary) : [decode(isBinary ? scalar : "text", bytes)];
  const items = given.map((item) => (item === null ? null : forDuckdb(scalar, item)));
  const cast = scalar === "numeric" ? decimalFor(items.filter((item) => item !== null)) : scalars[scalar].duckdb;
  if (isArray) {
    const sql = `CAST(CAST(CAST($${number} AS JSON) AS VARCHAR[]) AS ${cast}[])`;
    return { sql, value: bytes && JSON.stringify(items) };
  }
  // Text is left open, like a literal, so that it can stand for a time or a number.
  return { sql: scalar === "text" ? `$${number}` : `CAST($${number} AS ${cast})`, value: items[0] ?? null };
}
