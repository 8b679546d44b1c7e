import { fold, identifier } from "../quote.js";
import { type Column, Columns } from "./columns.js";
import { split } from "./convert.js";
import { type ScannedFile, scanFiles, type Values } from "./scan.js";
import { holds } from "./types.js";

/** A name that a query may use, and the SELECT behind it. */
export interface View {
  database: string;
  name: string;
  select: string;
  units?: [column: string, unit: string][];
}

/** Half-open, in Unix milliseconds. */
export interface Span {
  from: number;
  to: number;
}

export function inSpans(spans: Span[]): string {
  const at = (ms: number): string => `make_timestamptz(${BigInt(ms) * 1000n})`;
  return `(${spans.map(({ from, to }) => `time >= ${at(from)} AND time < ${at(to)}`).join(" OR ") || "false"})`;
}

/** By column ID, what each of the values adds to it. No row has two. */
export function contributions(columns: Columns, values: Values[]): Map<number, string[]> {
  const parts = new Map<number, string[]>();
  const add = ({ id, type }: Column, sql: string): unknown =>
    parts.set(id, [...(parts.get(id) ?? []), `CAST(${sql} AS ${type})`]);
  for (const { field, sql, stored } of values) {
    const { main, beside } = columns.place(field);
    if (main && !holds(main.type, field)) {
      const { fitting, misfit } = split(sql, field.type, main.type);
      add(main, fitting);
      if (beside) add(beside, misfit);
      continue;
    }
    const column = main ?? beside;
    // Read as it is stored, a column lets DuckDB skip row groups.
    if (column) add(column, stored && field.stored === column.type ? stored : sql);
  }
  return parts;
}

export const firstOf = (parts: string[] = [], type: string): string =>
  parts.length > 1 ? `coalesce(${parts})` : (parts[0] ?? `CAST(NULL AS ${type})`);

/** The values as a table's columns, for the list of a SELECT. */
export function asColumns(columns: Columns, values: Values[]): string[] {
  const parts = contributions(columns, values);
  return columns.all.map(({ id, name, type }) => `${firstOf(parts.get(id), type)} AS ${identifier(name)}`);
}

/** The files' rows as the given columns. */
export function selectRows(columns: Columns, files: ScannedFile[]): string {
  return scanFiles(files, (values) => asColumns(columns, values));
}

/** A query for how many values the files have under a column's name, how many do not fit it, and two of those. */
export function countMisfits(column: Column, files: ScannedFile[]): string {
  const alone = new Columns([column]);
  const rows = scanFiles(files, (values) => {
    const own = values.filter(({ field }) => fold(field.name) === fold(column.name));
    const texts = own.map(({ sql }) => `left(CAST(${sql} AS VARCHAR), 60)`);
    const fitting = firstOf(contributions(alone, own).get(column.id), column.type);
    return [`${firstOf(texts, "VARCHAR")} AS own`, `${fitting} IS NULL AS is_misfit`];
  });
  const ofMisfits = ["count", "min", "max"].map((aggregate) => `${aggregate}(own) FILTER (is_misfit)`);
  return `SELECT count(own), ${ofMisfits} FROM (${rows})`;
}
