// Batches as JavaScript objects and back, for scripts.
import { stringify } from "lossless-json";
import { type Batch, batchOf, type Columns, columnsOf } from "../../../table/batch.js";
import { type Column, columnOf, readerOf, typeOf } from "../../../table/column.js";
import { convertColumn, formatValue, Reasons } from "../../../table/convert.js";
import { typeColumn } from "../../../table/infer.js";
import { looksLikeDate } from "../../../table/time.js";
import { setColumn, withNanos } from "../../../table/time-column.js";
import { isDecimal, isNumeric, isTemporal, type Type } from "../../../table/types.js";

export type Row = Record<string, unknown>;

/** Integers are numbers while that is exact, and bigints beyond. Times and decimals are text, with every digit. */
export function objectsOf(batch: Batch): Row[] {
  const columns = [...columnsOf(batch)].filter(([name]) => name !== "_nanos");
  const readers = columns.map(([name, given]) => {
    const column = withNanos(batch, name, given);
    const [type, read] = [typeOf(column), readerOf(column)];
    return (row: number): [string, unknown] => {
      const value = read(row);
      if (typeof value !== "bigint") return [name, value];
      return [
        name,
        type !== "integer" ? formatValue(type, value) : Number.isSafeInteger(Number(value)) ? Number(value) : value,
      ];
    };
  });
  return Array.from({ length: batch.numRows }, (_, row) => Object.fromEntries(readers.map((read) => read(row))));
}

function textOf(value: unknown): string | null {
  if (value === null || value === undefined) return null;
  if (value instanceof Date) return value.toISOString();
  return typeof value === "object" ? (stringify(value) ?? null) : String(value);
}

function columnOfValues(name: string, values: unknown[], was: Type, types: Map<string, Type>): Column {
  const present = values.filter((value) => value !== null && value !== undefined);
  const all = (test: (value: unknown) => boolean): boolean => present.every(test);
  const text = columnOf("text", values.map(textOf));
  const reasons = new Reasons();
  if (present.length === 0)
    return columnOf(
      was,
      values.map(() => null),
    );
  if (all((value) => value instanceof Uint8Array))
    return columnOf(
      "binary",
      values.map((value) => (value ?? null) as Uint8Array | null),
    );
  if (all((value) => typeof value === "boolean")) return convertColumn(name, text, "boolean", reasons);
  if (all((value) => typeof value === "number" || typeof value === "bigint")) {
    const column = typeColumn(name, text, types.get(name) ?? (was === "double" ? was : "integer"), false, {}, reasons);
    if (isNumeric(typeOf(column))) types.set(name, typeOf(column));
    return column;
  }
  // Text goes back to the type that it came from, if all of it still fits.
  const isTime = name === "time" && all((value) => looksLikeDate(textOf(value) ?? ""));
  const type = isTime ? "timestamp_ns" : all((value) => value instanceof Date) ? "timestamp" : was;
  const typed = isTemporal(type) || isDecimal(type) ? convertColumn(name, text, type, reasons) : text;
  return reasons.size === 0 ? typed : text;
}

/** `input` is the batch that the rows were made from. `types` remembers which numbers have had fractions. */
export function batchOfObjects(rows: Row[], input: Batch, types: Map<string, Type>): Batch {
  const names = new Set<string>();
  for (const row of rows) for (const name of Object.keys(row)) names.add(name);
  const before = columnsOf(input);
  const columns: Columns = new Map();
  for (const name of names) {
    const old = before.get(name);
    setColumn(
      columns,
      name,
      columnOfValues(
        name,
        rows.map((row) => row[name]),
        old ? typeOf(old) : "null",
        types,
      ),
    );
  }
  return batchOf(columns);
}
