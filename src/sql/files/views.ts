import { fold, identifier } from "../quote.js";
import { type Column, Columns } from "./columns.js";
import { split } from "./convert.js";
import type { Field, Layout } from "./fields.js";
import { type ScannedFile, scanFiles, type Values } from "./scan.js";
import { holds } from "./types.js";

/** A name that a query may use, and the SELECT behind it. */
export interface View {
  database: string;
  name: string;
  select: string;
  units?: [column: string, unit: string][];
}

export const unitsOf = (columns: Column[]): View["units"] =>
  columns.flatMap(({ name, unit }): [string, string][] => (unit ? [[name, unit]] : []));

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
export function asColumns(columns: Columns, values: Values[], shown = columns.all): string[] {
  const parts = contributions(columns, values);
  return shown.map(({ id, name, type }) => `${firstOf(parts.get(id), type)} AS ${identifier(name)}`);
}

/** DuckDB's planning grows with the square of the columns. Up to here that is cheap, and it can suggest a name. */
const fewColumns = 256;

/** A layout with only what is needed to fill some columns. A scan must read at least one field. */
function narrowed({ width, fields }: Layout, fills: (field: Field) => boolean): Layout {
  const needed = fields.filter((field, at) => at === 0 || fills(field));
  const sources = new Set(needed.flatMap(({ source, unless = [] }) => [source, ...unless]));
  return { width, fields: fields.filter(({ source }) => sources.has(source)) };
}

/** The files' rows as the given columns. With `names`, which are folded, it may leave out the other columns. */
export function selectRows(columns: Columns, files: ScannedFile[], names?: string[]): string {
  const { all } = columns;
  if (!names || all.length <= fewColumns) return scanFiles(files, (values) => asColumns(columns, values, all));
  const shown = new Set(names.flatMap((name) => columns.named(name) ?? []));
  const fills = (field: Field): boolean => Object.values(columns.place(field)).some((column) => shown.has(column));
  const layouts = new Map([...new Set(files.map(({ layout }) => layout))].map((one) => [one, narrowed(one, fills)]));
  const narrow = files.map((file) => ({ ...file, layout: layouts.get(file.layout) as Layout }));
  return scanFiles(narrow, (values) => asColumns(columns, values, [...shown]));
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
