import type { DuckDBConnection, DuckDBValue } from "@duckdb/node-api";
import { identifier } from "../quote.js";
import type { StoredColumn } from "./stored.js";

/** By field ID. Bounds are in Iceberg's binary form, as base64, and leave NaN out. */
export type Statistics = Record<number, { nulls: number; nans?: number; lower?: string; upper?: string }>;

const longestBoundBytes = 128;
/** DuckDB's planning grows with the square of the number of aggregates. */
const columnsAtOnce = 64;

function littleEndian(bytes: 4 | 8, write: (buffer: Buffer) => unknown): Buffer {
  const buffer = Buffer.alloc(bytes);
  write(buffer);
  return buffer;
}

/** Two's complement, big-endian, in as few bytes as hold it. */
function unscaled(value: bigint): Buffer {
  let bytes = 1;
  while (BigInt.asIntN(bytes * 8, value) !== value) bytes++;
  return Buffer.from(
    BigInt.asUintN(bytes * 8, value)
      .toString(16)
      .padStart(bytes * 2, "0"),
    "hex",
  );
}

function boundOf(value: DuckDBValue, type: string, side: "lower" | "upper"): Buffer | undefined {
  if (typeof value === "string") {
    const bytes = Buffer.from(value);
    if (bytes.length <= longestBoundBytes) return bytes;
    // The start of a text is below it, but no short text is surely above it.
    return side === "lower" ? Buffer.from([...value.slice(0, 64)].slice(0, 16).join("")) : undefined;
  }
  if (typeof value === "number") {
    // Iceberg puts -0 before 0, and DuckDB does not.
    const number = value === 0 ? (side === "lower" ? -0 : 0) : value;
    return type === "float"
      ? littleEndian(4, (to) => to.writeFloatLE(number))
      : littleEndian(8, (to) => to.writeDoubleLE(number));
  }
  if (typeof value === "boolean") return Buffer.of(Number(value));
  if (typeof value === "bigint") return littleEndian(8, (to) => to.writeBigInt64LE(value));
  if (value === null) return undefined;
  if (type === "date" && "days" in value) return littleEndian(4, (to) => to.writeInt32LE(value.days));
  if ("micros" in value) return boundOf(value.micros, type, side);
  return "scale" in value ? unscaled(value.value) : undefined;
}

/** What lets another engine skip a file. Runs in a SQL process. */
export async function statisticsOf(
  connection: DuckDBConnection,
  source: string,
  columns: Pick<StoredColumn, "name" | "field" | "iceberg">[],
): Promise<Statistics> {
  const plain = columns.flatMap(({ iceberg: type, ...column }) =>
    typeof type === "string" ? { ...column, type } : [],
  );
  const isFloat = (type: string): boolean => type === "float" || type === "double";
  const aggregates = plain.map(({ name, type }) => {
    const value = identifier(name);
    const known = isFloat(type) ? `if(isnan(${value}), NULL, ${value})` : value;
    return `count(*) - count(${value}), count(${value}) - count(${known}), min(${known}), max(${known})`;
  });
  const row: DuckDBValue[] = [];
  for (let at = 0; at < aggregates.length; at += columnsAtOnce) {
    const some = aggregates.slice(at, at + columnsAtOnce);
    row.push(...((await connection.runAndReadAll(`SELECT ${some} FROM ${source}`)).getRows()[0] ?? []));
  }
  return Object.fromEntries(
    plain.map(({ field, type }, at) => {
      const [nulls, nans, min = null, max = null] = row.slice(at * 4, at * 4 + 4);
      const [lower, upper] = [boundOf(min, type, "lower"), boundOf(max, type, "upper")].map((bound) =>
        bound?.toString("base64"),
      );
      return [field, { nulls: Number(nulls), nans: isFloat(type) ? Number(nans) : undefined, lower, upper }];
    }),
  );
}
