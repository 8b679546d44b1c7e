import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../../protocol/fault.js";
import { hashFile } from "../../platform/system/hash-file.js";
import { fileList, fold, readParquet } from "../quote.js";
import type { Field } from "./columns.js";
import { allTime } from "./filter.js";
import { isTimestamp } from "./types.js";
import { readUnits } from "./units.js";

/** What a file's footer says. */
export interface Shape {
  width: number;
  fields: Field[];
  rows: number;
  min_time: number;
  max_time: number;
}
export type Inspection = Shape | { problem: string };

/** One column of one row group. */
type Chunk = [
  leaf: number,
  rows: number,
  empty: boolean,
  min: string | null,
  max: string | null,
  from: number | null,
  to: number | null,
];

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
const chunkRow = `column_id, row_group_num_rows, stats_null_count = num_values,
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
  const fields = described.map(([name = "", type = ""], source): Field => {
    const leaf = leaves[source];
    const filled = byLeaf[leaf ?? -1]?.filter(([, count, empty]) => count > 0 && !empty);
    if (type === '"NULL"') return { name, source, type: "VARCHAR", values: "none" };
    if (rows === 0 || (filled?.length === 0 && !type.endsWith("]"))) return { name, source, type, values: "none" };
    if (isTimestamp(type) && fold(name) === "time" && filled) {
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
    fields: splitNanoseconds(fields),
    rows,
    min_time: Math.max(span.min_time, allTime.min_time),
    max_time: Math.min(span.max_time, allTime.max_time),
  };
}

async function readShapes(connection: DuckDBConnection, files: string[]): Promise<Shape[]> {
  const schemas = await byFile(connection, `parquet_schema(${fileList(files)})`, schemaRow, "ORDER BY column_id");
  const chunks = await byFile(connection, `parquet_metadata(${fileList(files)})`, chunkRow);
  const units = await readUnits(connection, files);
  const described = new Map<string, string[][]>();
  const shapes: Shape[] = [];
  for (const file of files) {
    const signature = schemas.get(file);
    if (!signature) throw new Error("it has no footer");
    const footer = { schema: JSON.parse(signature), chunks: JSON.parse(chunks.get(file) ?? "[]") };
    const columns =
      described.get(signature) ??
      ((await connection.runAndReadAll(`DESCRIBE FROM ${readParquet([file])}`)).getRows() as string[][]);
    described.set(signature, columns);
    const shape = shapeOf(footer, columns);
    for (const field of units.has(file) ? shape.fields : []) field.unit = units.get(file)?.get(field.name);
    shapes.push(shape);
  }
  return shapes;
}

const problemOf = (error: unknown, file: string): { problem: string } => ({
  problem: (messageOf(error).split("\n")[0] ?? "").replace(/^[\w ]*Error: /, "").replaceAll(file, "…"),
});

/** Reads the footers of many files at once, halving the list to find those that cannot be read. */
export async function inspect(connection: DuckDBConnection, files: string[]): Promise<Inspection[]> {
  if (files.length === 0) return [];
  try {
    return await readShapes(connection, files);
  } catch (error) {
    if (files.length <= 1) return files.map((file) => problemOf(error, file));
    const half = files.length >>> 1;
    return [...(await inspect(connection, files.slice(0, half))), ...(await inspect(connection, files.slice(half)))];
  }
}

/** Decodes every value, which finds damage that a footer does not show. */
async function decodeProblem(connection: DuckDBConnection, file: string): Promise<{ problem: string } | undefined> {
  try {
    await connection.run(`SELECT max(hash(COLUMNS(*))) FROM ${readParquet([file])}`);
    return undefined;
  } catch (error) {
    if (/^Out of Memory/.test(messageOf(error))) throw error;
    return problemOf(error, file);
  }
}

/** The first of the files that cannot be decoded. */
export async function findDamaged(connection: DuckDBConnection, files: string[]): Promise<string | undefined> {
  for (const file of files) if (await decodeProblem(connection, file)) return file;
  return undefined;
}

/** Like `inspect`, but also checks every value and the file's hash. */
export async function inspectFully(connection: DuckDBConnection, file: string, sha256: string): Promise<Inspection> {
  const undecodable = await decodeProblem(connection, file);
  if (undecodable) return undecodable;
  if ((await hashFile(file)).sha256 !== sha256) return { problem: "its content no longer matches its hash" };
  return (await inspect(connection, [file]))[0] as Inspection;
}
