import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../../protocol/fault.js";
import { hashFile } from "../../platform/system/hash-file.js";
import { footerOf } from "../../table/writers/footer.js";
import { fileList, fold, readParquet } from "../quote.js";
import { type Chunk, chunksOf, kindOf } from "./alike.js";
import { type Field, keepApart } from "./fields.js";
import { allTime } from "./filter.js";
import { pastLimit } from "./limits.js";
import { isTimestamp } from "./types.js";
import { readUnits } from "./units.js";

/** What a file's footer says. */
export interface Shape {
  width: number;
  fields: Field[];
  rows: number;
  /** By position, how many values each column with nulls has. */
  filled: Record<number, number>;
  /** It has a `time` beyond the calendar, which no span can hold. */
  isFar: boolean;
  min_time: number;
  max_time: number;
}
export type Inspection = Shape | { problem: string };

interface Footer {
  schema: [children: number | null, ...rest: unknown[]][];
  chunks: Chunk[];
}

const time = (bound: string): string =>
  `CASE WHEN lower(path_in_schema) = 'time' THEN epoch_ms(try_cast(${bound} AS TIMESTAMP)) END`;
const number = (bound: string): string => `CASE WHEN type NOT IN ('FLOAT', 'DOUBLE') THEN left(${bound}, 42) END`;

/** Each file's rows of one of DuckDB's metadata functions, as a JSON array. */
async function byFile(
  connection: DuckDBConnection,
  source: string,
  row: string,
  order = "",
): Promise<Map<unknown, string>> {
  const sql = `SELECT file_name, '[' || string_agg(json_array(${row}), ',' ${order}) || ']' FROM ${source} GROUP BY ALL`;
  return new Map((await connection.runAndReadAll(sql)).getRows() as [string, string][]);
}

const schemaRow = "num_children, name, type, repetition_type, converted_type, logical_type, duckdb_type";
const chunkRow = `column_id, row_group_num_rows, num_values - stats_null_count,
  ${["stats_min_value", "stats_max_value"].map(number)}, ${["stats_min_value", "stats_max_value"].map(time)}`;

/** For each top-level column its leaf's number, or `undefined` when it is nested. */
function leavesOf([root, ...elements]: Footer["schema"]): (number | undefined)[] {
  let [at, leaves] = [0, 0];
  return Array.from({ length: root?.[0] ?? 0 }, () => {
    const first = at;
    for (let open = 1; open > 0 && at < elements.length; at++) {
      const children = elements[at]?.[0] ?? 0;
      open += children - 1;
      if (children === 0) leaves++;
    }
    return at - first === 1 ? leaves - 1 : undefined;
  });
}

/** Tables keep `time` in microseconds, which is what DuckDB's time functions take, and finer digits in `_nanos`. */
function splitNanoseconds(fields: Field[]): Field[] {
  if (fields.some(({ name }) => fold(name) === "_nanos")) return fields;
  return fields.flatMap((field): Field[] => {
    if (fold(field.name) !== "time" || !field.type.endsWith("_NS") || !isTimestamp(field.type)) return [field];
    return [
      { ...field, type: "TIMESTAMP WITH TIME ZONE", part: "micros" },
      { ...field, name: "_nanos", type: "SMALLINT", part: "nanos" },
    ];
  });
}

/** How large a column's numbers are, coarsely, so that files which are alike share a layout. */
function magnitudeOf(type: string, chunks: Chunk[] | undefined): Pick<Field, "values" | "whole"> {
  const isNear = ([, , , min, max]: Chunk): boolean => [min, max].every((day) => /^(\d{4,5}-|-?inf)/.test(day ?? ""));
  if (type === "DATE" && !chunks?.every(isNear)) return { values: "any", whole: 7 };
  if (!/^(U?BIGINT|DECIMAL\(\d+,\d+\))$/.test(type) || !chunks) return { values: "any" };
  let largest = 0n;
  for (const bound of chunks.flatMap(([, , , min, max]) => [min, max])) {
    const digits = /^-?(\d*)(\.\d+)?$/.exec(bound ?? "unknown")?.[1];
    if (digits === undefined) return { values: "any" };
    if (BigInt(digits) > largest) largest = BigInt(digits);
  }
  if (type.endsWith("BIGINT")) return { values: largest <= 2n ** 53n ? "small" : "any" };
  return { values: "any", whole: Math.ceil(String(largest).length / 3) * 3 };
}

/** The names of the leaves that are decimals in the file, and doubles to DuckDB. */
function roundedLeaves(schema: Footer["schema"]): unknown[] {
  return schema.flatMap(([, name, , , converted, logical, read]) =>
    read === "DOUBLE" && /decimal/i.test(`${converted} ${logical}`) ? [name] : [],
  );
}

function shapeOf({ schema, chunks }: Footer, described: string[][]): Shape {
  const byLeaf: Chunk[][] = [];
  for (const chunk of chunks) {
    byLeaf[chunk[0]] ??= [];
    byLeaf[chunk[0]]?.push(chunk);
  }
  const rows = (byLeaf[0] ?? []).reduce((sum, chunk) => sum + chunk[1], 0);
  const leaves = leavesOf(schema);
  const rounded = roundedLeaves(schema);
  let span = allTime;
  let isFar = false;
  const counts: Shape["filled"] = {};
  const fields = described.map(([name = "", type = ""], source): Field => {
    const leaf = leaves[source];
    const filled = byLeaf[leaf ?? -1]?.filter(([, count, values]) => count > 0 && values !== 0);
    const count = filled?.reduce((sum, [, all, values]) => sum + (values ?? all), 0) ?? rows;
    if (count < rows) counts[source] = count;
    if (type === '"NULL"') return { name, source, type: "VARCHAR", values: "none" };
    if (rows === 0 || (filled?.length === 0 && !type.endsWith("]"))) return { name, source, type, values: "none" };
    if (isTimestamp(type) && fold(name) === "time" && filled) {
      isFar = filled.some((chunk) => [chunk[5], chunk[6]].some((ms) => Math.abs(ms ?? 0) >= allTime.max_time));
      span = {
        min_time: filled.reduce((min, chunk) => Math.min(min, (chunk[5] ?? allTime.min_time) - 1), allTime.max_time),
        max_time: filled.reduce((max, chunk) => Math.max(max, (chunk[6] ?? allTime.max_time) + 1), allTime.min_time),
      };
    }
    const field = { name, source, type: type.replaceAll('"NULL"', "VARCHAR"), ...magnitudeOf(type, filled) };
    const isRounded = leaf === undefined ? rounded.length > 0 && type.includes("DOUBLE") : rounded.includes(name);
    return isRounded ? { ...field, rounded: true } : field;
  });
  return {
    width: fields.length,
    fields,
    rows,
    filled: counts,
    isFar,
    min_time: Math.max(span.min_time, allTime.min_time),
    max_time: Math.min(span.max_time, allTime.max_time),
  };
}

/** Finds the names and types that DuckDB gives files' columns, asking it only about those that it has not met. */
class Describer {
  readonly #schemas = new Map<string, string[][]>();
  /** By a leaf's row of the schema, without its name. */
  readonly #types = new Map<string, string>();

  constructor(private readonly connection: DuckDBConnection) {}

  async describe(file: string, signature: string, [root, ...elements]: Footer["schema"]): Promise<string[][]> {
    const known = this.#schemas.get(signature);
    if (known) return known;
    const names = elements.map(([, name]) => String(name));
    const kinds = elements.map(([, , ...kind]) => String(kind));
    // DuckDB renames a column that has no name, or another's.
    const isPlain = root?.[0] === elements.length && new Set(["", ...names.map(fold)]).size > names.length;
    const isKnown = isPlain && kinds.every((kind) => this.#types.has(kind));
    const columns = isKnown
      ? names.map((name, at) => [name, this.#types.get(kinds[at] as string) as string])
      : await this.#ask(file);
    if (isPlain) for (const [at, kind] of kinds.entries()) this.#types.set(kind, columns[at]?.[1] as string);
    this.#schemas.set(signature, columns);
    return columns;
  }

  async #ask(file: string): Promise<string[][]> {
    const described = await this.connection.runAndReadAll(`DESCRIBE FROM ${readParquet([file])}`);
    const columns = described.getRows() as string[][];
    // A type that SQL cannot spell would fail every query of the table.
    const types = new Set(columns.map(([, type = ""]) => type.replaceAll('"NULL"', "VARCHAR")));
    await this.connection.run(`DESCRIBE SELECT ${[...types].map((type) => `CAST(NULL AS ${type})`)}`);
    return columns;
  }
}

/** What DuckDB makes of a file's schema. */
interface Reading {
  schema: Footer["schema"];
  columns: string[][];
  units: Map<string, string> | undefined;
  /** Files whose values are alike too share their fields, which are then named, sent and stored once. */
  fields: Map<string, Field[]>;
}
type Read = { shape: Shape; reading: Reading } | { problem: string };

function shapeBy({ schema, columns, units, fields }: Reading, chunks: Chunk[]): Shape {
  const shape = shapeOf({ schema, chunks }, columns);
  const key = shape.fields.map(({ values, whole }) => `${values} ${whole}`).join();
  let named = fields.get(key);
  if (!named) {
    named = keepApart(splitNanoseconds(shape.fields));
    if (units) for (const field of named) field.unit = units.get(field.name);
    fields.set(key, named);
  }
  return { ...shape, fields: named };
}

async function readShapes(connection: DuckDBConnection, files: string[]): Promise<Read[]> {
  const schemas = await byFile(connection, `parquet_schema(${fileList(files)})`, schemaRow, "ORDER BY column_id");
  const chunks = await byFile(connection, `parquet_metadata(${fileList(files)})`, chunkRow);
  const units = await readUnits(connection, files);
  const describer = new Describer(connection);
  const shapes: Read[] = [];
  for (const file of files) {
    const signature = schemas.get(file);
    if (!signature) throw new Error("it has no footer");
    const schema = JSON.parse(signature);
    const columns = await describer.describe(file, signature, schema);
    const reading = { schema, columns, units: units.get(file), fields: new Map() };
    shapes.push({ shape: shapeBy(reading, JSON.parse(chunks.get(file) ?? "[]")), reading });
  }
  return shapes;
}

const problemOf = (error: unknown, file: string): { problem: string } => ({
  problem: (messageOf(error).split("\n")[0] ?? "").replace(/^[\w ]*Error: /, "").replaceAll(file, "…"),
});

/** Reads the footers of many files at once, halving the list to find those that cannot be read. */
async function readOrHalve(connection: DuckDBConnection, files: string[]): Promise<Read[]> {
  if (files.length === 0) return [];
  try {
    return await readShapes(connection, files);
  } catch (error) {
    if (files.length <= 1) return files.map((file) => problemOf(error, file));
    const half = files.length >>> 1;
    return [
      ...(await readOrHalve(connection, files.slice(0, half))),
      ...(await readOrHalve(connection, files.slice(half))),
    ];
  }
}

/** Vets files, and has DuckDB read the footers of those that are within the limits. */
async function vetAndRead(connection: DuckDBConnection, files: string[]): Promise<Map<string, Read>> {
  const reads = new Map<string, Read>();
  for (const file of files) {
    const problem = await pastLimit(file);
    if (problem) reads.set(file, { problem });
  }
  const within = files.filter((file) => !reads.has(file));
  for (const [at, read] of (await readOrHalve(connection, within)).entries()) reads.set(within[at] as string, read);
  return reads;
}

const inspectionOf = (read: Read): Inspection => ("shape" in read ? read.shape : read);

/** Reads footers. DuckDB is asked about the first file of each kind, and about any whose statistics are not plain. */
export async function inspect(connection: DuckDBConnection, files: string[]): Promise<Inspection[]> {
  const firsts = new Map<string, string>();
  const all = files.map((file) => {
    const footer = footerOf({ file });
    const kind = footer && kindOf(footer);
    if (kind && !firsts.has(kind)) firsts.set(kind, file);
    const first = (kind && firsts.get(kind)) || file;
    return { file, first, footer: first === file ? undefined : footer };
  });
  const reads = await vetAndRead(connection, [...new Set(all.map(({ first }) => first))]);
  for (const { file, first, footer } of all) {
    const read = reads.get(first);
    if (!footer || !read || !("reading" in read)) continue;
    const chunks = chunksOf(footer, read.reading.columns);
    if (chunks) reads.set(file, { shape: shapeBy(read.reading, chunks), reading: read.reading });
  }
  const others = await vetAndRead(
    connection,
    files.filter((file) => !reads.has(file)),
  );
  return files.map((file) => {
    const seen = inspectionOf((reads.get(file) ?? others.get(file)) as Read);
    return "isFar" in seen && seen.isFar ? { problem: "it has a `time` that is over 273,000 years from 1970" } : seen;
  });
}

/** Decodes every value, which finds damage that a footer does not show. */
async function decodeProblem(connection: DuckDBConnection, file: string): Promise<{ problem: string } | undefined> {
  try {
    await connection.run(`SELECT max(hash(COLUMNS(*))) FROM ${readParquet([file])}`);
    return undefined;
  } catch (error) {
    if (/^(Out of Memory|FATAL)/.test(messageOf(error))) throw error;
    return problemOf(error, file);
  }
}

/** The files that cannot be decoded, up to a number of them. */
export async function findDamaged(connection: DuckDBConnection, files: string[], most: number): Promise<string[]> {
  const damaged: string[] = [];
  for (const file of files) if (damaged.length < most && (await decodeProblem(connection, file))) damaged.push(file);
  return damaged;
}

/** The places in `files` of those that are gone, or no longer have their hash. */
export async function findChanged(files: { local: string; sha256: string }[]): Promise<number[]> {
  const changed: number[] = [];
  for (const [at, { local, sha256 }] of files.entries()) {
    if ((await hashFile(local).catch(() => undefined))?.sha256 !== sha256) changed.push(at);
  }
  return changed;
}

/** Like `inspect`, but also checks every value and the file's hash. One that was let in before is not vetted again. */
export async function inspectFully(
  connection: DuckDBConnection,
  file: string,
  sha256: string,
  isNew: boolean,
): Promise<Inspection> {
  const all = isNew ? await inspect(connection, [file]) : (await readOrHalve(connection, [file])).map(inspectionOf);
  const seen = all[0] as Inspection;
  if ("problem" in seen) return seen;
  const undecodable = await decodeProblem(connection, file);
  if (undecodable) return undecodable;
  if ((await hashFile(file)).sha256 !== sha256) return { problem: "its content no longer matches its hash" };
  return seen;
}
