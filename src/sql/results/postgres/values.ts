import {
  type DuckDBDateValue,
  type DuckDBIntervalValue,
  type DuckDBListValue,
  type DuckDBTimeValue,
  type DuckDBType,
  type DuckDBValue,
  DuckDBTypeId as Id,
} from "@duckdb/node-api";
import { badSql } from "../../faults.js";
import { textWriter } from "../values.js";
import { field, float32, float64, int16, int32, int64 } from "./frames.js";
import { epochDays, epochMicros, type PostgresType, type Scalar, scalars } from "./types.js";

/** A value's two forms on the wire. */
export interface Forms<From> {
  text(value: From): string;
  binary(value: From): Buffer;
}

const asItIs = (text: string): string => text;
const utf8 = (text: string): Buffer => Buffer.from(text);
const two = (value: bigint): string => String(value).padStart(2, "0");

/** PostgreSQL has no year 0, and writes no sign before a year. */
function withEra(iso: string): string {
  if (iso[4] === "-" && !iso.startsWith("0000")) return iso;
  const [, year, rest] = /^([-+]?\d+)(-.*)$/.exec(iso) ?? [];
  if (year === undefined) return iso;
  const number = Number(year);
  return number > 0 ? `${number}${rest}` : `${String(1 - number).padStart(4, "0")}${rest} BC`;
}

function timestamp(zone: string): Forms<string> {
  return {
    text: (iso) => (iso.endsWith("Z") ? withEra(iso.slice(0, -1).replace("T", " ") + zone) : iso),
    binary(iso) {
      if (iso.endsWith("infinity")) return int64(iso.startsWith("-") ? -(2n ** 63n) : 2n ** 63n - 1n);
      if (!iso.endsWith("Z")) throw badSql(`The time ${iso} is out of PostgreSQL's range.`);
      const [whole, fraction = ""] = iso.slice(0, -1).split(".");
      return int64(BigInt(Date.parse(`${whole}Z`)) * 1000n + BigInt(fraction.padEnd(6, "0")) - epochMicros);
    },
  };
}

/** Digits in groups of four, counted from the point. */
function numeric(text: string): Buffer {
  const [whole = "", fraction = ""] = text.replace("-", "").split(".");
  const fours = (digits: string): number => Math.ceil(digits.length / 4);
  const padded = whole.padStart(fours(whole) * 4, "0") + fraction.padEnd(fours(fraction) * 4, "0");
  const all = (padded.match(/.{4}/g) ?? []).map(Number);
  const first = all.findIndex(Boolean);
  const groups = first < 0 ? [] : all.slice(first, all.findLastIndex(Boolean) + 1);
  const weight = first < 0 ? 0 : fours(whole) - 1 - first;
  return Buffer.concat([groups.length, weight, text[0] === "-" ? 0x4000 : 0, fraction.length, ...groups].map(int16));
}

/** Made from the text that the other formats give. */
export const fromText: Partial<Record<Scalar, Forms<string>>> = {
  bool: { text: (text) => text.charAt(0), binary: (text) => Buffer.of(Number(text === "true")) },
  bytea: {
    text: (base64) => `\\x${Buffer.from(base64, "base64").toString("hex")}`,
    binary: (base64) => Buffer.from(base64, "base64"),
  },
  int2: { text: asItIs, binary: (text) => int16(Number(text)) },
  int4: { text: asItIs, binary: (text) => int32(Number(text)) },
  int8: { text: asItIs, binary: (text) => int64(BigInt(text)) },
  float4: { text: asItIs, binary: (text) => float32(Number(text)) },
  float8: { text: asItIs, binary: (text) => float64(Number(text)) },
  numeric: { text: asItIs, binary: numeric },
  text: { text: asItIs, binary: utf8 },
  json: { text: asItIs, binary: utf8 },
  uuid: { text: asItIs, binary: (text) => Buffer.from(text.replaceAll("-", ""), "hex") },
  timestamp: timestamp(""),
  timestamptz: timestamp("+00"),
};

function clockText(micros: bigint): string {
  const size = micros < 0n ? -micros : micros;
  const seconds = size / 1_000_000n;
  const fraction = `.${String(size % 1_000_000n).padStart(6, "0")}`.replace(/\.?0*$/, "");
  return `${micros < 0n ? "-" : ""}${two(seconds / 3600n)}:${two((seconds / 60n) % 60n)}:${two(seconds % 60n)}${fraction}`;
}

const date: Forms<DuckDBDateValue> = {
  text: (value) =>
    value.isFinite ? String(value).replace(/ \(BC\)$/, " BC") : value.days < 0 ? "-infinity" : "infinity",
  binary: ({ days, isFinite: isReal }) => int32(isReal ? days - epochDays : days < 0 ? -(2 ** 31) : 2 ** 31 - 1),
};

const time: Forms<DuckDBTimeValue> = { text: ({ micros }) => clockText(micros), binary: ({ micros }) => int64(micros) };

const interval: Forms<DuckDBIntervalValue> = {
  text({ months, days, micros }) {
    const counts = Object.entries({ year: Math.trunc(months / 12), mon: months % 12, day: days });
    const parts = counts.flatMap(([unit, count]) => (count === 0 ? [] : `${count} ${unit}${count === 1 ? "" : "s"}`));
    if (micros !== 0n || parts.length === 0) parts.push(clockText(micros));
    return parts.map((part, at) => (part[0] !== "-" && parts[at - 1]?.[0] === "-" ? `+${part}` : part)).join(" ");
  },
  binary: ({ months, days, micros }) => Buffer.concat([int64(micros), int32(days), int32(months)]),
};

function array(item: Forms<DuckDBValue>, oid: number): Forms<DuckDBListValue> {
  const quoted = (text: string): string =>
    /^$|^null$|[\s,{}"\\]/i.test(text) ? `"${text.replace(/["\\]/g, "\\$&")}"` : text;
  return {
    text: ({ items }) => `{${items.map((value) => (value === null ? "NULL" : quoted(item.text(value))))}}`,
    binary({ items }) {
      const head = items.length === 0 ? [0, 0, oid] : [1, Number(items.includes(null)), oid, items.length, 1];
      const values = items.map((value) => field(value === null ? null : item.binary(value)));
      return Buffer.concat([...head.map(int32), ...values]);
    },
  };
}

export function formsOf(
  type: DuckDBType,
  { scalar, isArray }: Pick<PostgresType, "scalar" | "isArray">,
): Forms<DuckDBValue> {
  if (isArray && (type.typeId === Id.LIST || type.typeId === Id.ARRAY))
    return array(formsOf(type.valueType, { scalar, isArray: false }), scalars[scalar].oid);
  const forms = fromText[scalar];
  if (!forms) return scalar === "date" ? date : scalar === "time" ? time : interval;
  const write = textWriter(type);
  return { text: (value) => forms.text(write(value)), binary: (value) => forms.binary(write(value)) };
}
