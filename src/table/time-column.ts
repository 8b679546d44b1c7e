import { type Timestamp, TimeUnit } from "apache-arrow";
import { type Batch, type Columns, columnsOf } from "./batch.js";
import { arrowType, type Column, columnOf, readerOf, typeOf, valuesOf } from "./column.js";
import { convertColumn, Reasons } from "./convert.js";
import { inOrderOfRows } from "./repeated-hour.js";
import { scanTimes, toInt64 } from "./scan.js";
import { TimeParser } from "./time.js";
import { floorDivide, isTemporal, Misfit } from "./types.js";
import { isBlank } from "./value-types.js";

type TimeColumns = [name: "time" | "_nanos", column: Column][];

/** `time` in microseconds, and `_nanos` (0 to 999) if any of the times has finer digits. */
export function timeColumnsOfNanos(times: readonly (bigint | null)[]): TimeColumns {
  const micros = times.map((time) => (time === null ? null : floorDivide(time, 1000n)));
  const nanos = times.map((time, row) => (time === null ? null : time - (micros[row] as bigint) * 1000n));
  const columns: TimeColumns = [["time", columnOf("timestamp", micros)]];
  return nanos.some(Boolean) ? [...columns, ["_nanos", columnOf("integer", nanos)]] : columns;
}

/** Makes `time` and `_nanos` from a column of text, numbers or timestamps in any unit. */
export function timeColumns(
  name: string,
  column: Column,
  times: TimeParser,
  reasons: Reasons,
  warn = (_note: string): void => {},
): TimeColumns {
  const readAll = (at: (row: number) => bigint | null): TimeColumns => {
    const attempt = (row: number): bigint | null => reasons.attempt(row, name, at);
    const { length } = column;
    return timeColumnsOfNanos(
      times.zone ? inOrderOfRows(length, times.zone, attempt, warn) : Array.from({ length }, (_, row) => attempt(row)),
    );
  };
  const type = typeOf(column);
  if (isTemporal(type)) {
    const scale = type === "date" ? 86_400_000_000_000n : type === "timestamp" ? 1000n : 1n;
    const naive = times.zone && !(column.type as Timestamp).timezone ? times.zone : undefined;
    if (!naive && type === "timestamp" && (column.type as Timestamp).unit === TimeUnit.MICROSECOND)
      return [["time", column.clone(arrowType("timestamp"))]];
    const values = valuesOf(column) as (bigint | null)[];
    const nanosAt = (row: number): bigint | null => {
      const value = values[row] ?? null;
      if (value === null) return null;
      const seconds = Number(floorDivide(value * scale, 1_000_000_000n));
      return value * scale + (naive ? BigInt(naive.toUtc(seconds) - seconds) * 1_000_000_000n : 0n);
    };
    return readAll(nanosAt);
  }
  const text = type === "text" ? columnOrCopy(column) : convertColumn(name, column, "text", reasons);
  const read = readerOf(text) as (row: number) => string | null;
  const parse = (row: number): bigint => {
    const value = read(row);
    if (value === null || isBlank(value)) throw new Misfit("the time is missing");
    return times.parse(value);
  };
  const scan = (times.format ?? "iso") === "iso" && text.nullCount === 0 ? scanTimes(text, times.zone) : undefined;
  if (scan?.others.length === 0) return [["time", scan.validity.column(arrowType("timestamp"), toInt64(scan.values))]];
  return readAll(parse);
}

/** The scanner needs plain UTF-8 with 32-bit offsets. */
const columnOrCopy = (column: Column): Column =>
  column.typeId === arrowType("text").typeId ? column : columnOf("text", valuesOf(column));

/** For `time` in a batch that has `_nanos`, the two as one column of nanoseconds. Any other column as it is. */
export function withNanos(batch: Batch, name: string, column: Column): Column {
  const nanos =
    name.toLowerCase() === "time" && typeOf(column) === "timestamp" ? columnsOf(batch).get("_nanos") : undefined;
  if (!nanos || typeOf(nanos) !== "integer") return column;
  const finer = readerOf(nanos) as (row: number) => bigint | null;
  const times = valuesOf(column) as (bigint | null)[];
  return columnOf(
    "timestamp_ns",
    times.map((micros, row) => (micros === null ? null : micros * 1000n + (finer(row) ?? 0n))),
  );
}

/** Sets a column. A new `time` in any unit becomes microseconds, and replaces `_nanos` too. */
export function setColumn(columns: Columns, name: string, column: Column): void {
  if (name !== "time") return void columns.set(name, column);
  const isMicros = String(column.type) === String(arrowType("timestamp"));
  const parts: TimeColumns =
    isTemporal(typeOf(column)) && !isMicros
      ? timeColumns(name, column, new TimeParser(), new Reasons())
      : [[name, column]];
  if (parts.length === 1) columns.delete("_nanos");
  for (const [key, part] of parts) columns.set(key, part);
}
