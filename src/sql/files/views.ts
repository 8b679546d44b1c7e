import { identifier, literal, readParquet, textList } from "../quote.js";
import type { Column, Field, Layout } from "./columns.js";

/** A name that a query may use, and the SELECT behind it. */
export interface View {
  database: string;
  name: string;
  select: string;
  units?: [column: string, unit: string][];
}

export interface ScannedFile {
  local: string;
  spoke: string;
  /** The `_artifact` of an original. A merged file has that as its second column. */
  artifact?: string;
  /** The artifacts in a merged file whose rows are left out. */
  hidden?: string[];
  layout: Layout;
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

type Output = Pick<Column, "id" | "name" | "type">;

function read({ source, part }: Field): string {
  const nanos = `(epoch_ns(c${source}::TIMESTAMP_NS) % 1000 + 1000) % 1000`;
  if (part === "micros") return `make_timestamptz((epoch_ns(c${source}::TIMESTAMP_NS) - ${nanos}) // 1000)`;
  return part === "nanos" ? nanos : `c${source}`;
}

/** Each file's own value, chosen by its place in the list. */
function perFile(values: string[]): string {
  if (values.every((value) => value === values[0])) return literal(values[0] ?? "");
  return `${textList(values)}[file_index::BIGINT + 1]`;
}

function scan(columns: Output[], files: ScannedFile[]): string {
  const { layout, artifact, hidden } = files[0] as ScannedFile;
  const fields = new Map(layout.fields.filter(({ values }) => values !== "none").map((field) => [field.column, field]));
  const values = columns.map(({ id, name, type }) => {
    const field = fields.get(id);
    return `CAST(${field ? read(field) : "NULL"} AS ${type}) AS ${identifier(name)}`;
  });
  const spokes = perFile(files.map(({ spoke }) => spoke));
  const artifacts = artifact === undefined ? "c1" : perFile(files.map((file) => file.artifact ?? ""));
  // Naming columns by position keeps a file's own names from hiding `file_index`.
  const names = Array.from({ length: layout.width }, (_, at) => `c${at}`);
  return `SELECT ${[...values, `${spokes} AS _spoke`, `${artifacts} AS _artifact`]}
    FROM ${readParquet(files.map(({ local }) => local))} file(${names})
    ${hidden ? `WHERE c1 NOT IN (SELECT unnest(${textList(hidden)}))` : ""}`;
}

/**
 * The files' rows as the given columns. Files of one layout are read together and cast from their own types,
 * because DuckDB's `union_by_name` would round a BIGINT that meets a DOUBLE.
 */
export function selectRows(columns: Output[], files: ScannedFile[]): string {
  const groups = new Map<unknown, ScannedFile[]>();
  for (const file of files) {
    const key = file.hidden ? file : file.layout;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(file);
  }
  if (groups.size > 0) return [...groups.values()].map((group) => scan(columns, group)).join(" UNION ALL ");
  const nulls = columns.map(({ name, type }) => `NULL::${type} AS ${identifier(name)}`);
  return `SELECT ${[...nulls, "NULL::VARCHAR AS _spoke", "NULL::VARCHAR AS _artifact"]} WHERE false`;
}
