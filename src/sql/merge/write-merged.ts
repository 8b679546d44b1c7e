import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../../protocol/fault.js";
import { hashFile } from "../../platform/system/hash-file.js";
import { type Column, Columns } from "../files/columns.js";
import { findChanged, findDamaged } from "../files/inspect.js";
import { type RowRule, selectJudged } from "../files/matching.js";
import { type ScannedFile, scanFiles, type Values } from "../files/scan.js";
import { unitsOption } from "../files/units.js";
import { contributions, firstOf } from "../files/views.js";
import { fold, identifier, literal, readParquet } from "../quote.js";
import { keyOf, type MergePlan } from "./plan.js";
import { statisticsOf } from "./statistics.js";
import { provenanceFields } from "./stored.js";

export interface MergeJob extends Pick<MergePlan, "shown" | "own"> {
  /** All the table's columns, since any may bear on where a value goes. */
  table: Column[];
  files: (ScannedFile & { sha256: string })[];
  target: string;
  /** The rows that meet it are left out. */
  erasing?: RowRule;
}

export type MergeResult =
  | { sha256: string; size: number; rows: number; statistics: string }
  /** The places in `files` of those that are no longer what was received, or cannot be decoded. */
  | { damaged: number[] }
  /** Why these rows cannot be written again exactly. */
  | { inexact: string };

/** A row group is held in memory while it is written, so a wide table gets shorter ones. */
const mostGroupCells = 8_000_000;
const mostGroupRows = 122_880;

/** The types of the rows, how many there are, and a sum of their hashes. */
async function summary(connection: DuckDBConnection, select: string): Promise<string> {
  const described = (await connection.runAndReadAll(`DESCRIBE ${select}`)).getRows();
  const totals = await connection.runAndReadAll(`SELECT count(*), sum(hash(*COLUMNS(*))) FROM (${select})`);
  return `${described.map(([, type]) => type)} ${totals.getRows()}`;
}

/** Each value passes through its column's type, or its own, on the way to the stored one. */
function selectStored({ table, shown, own, files, erasing }: MergeJob): string {
  const columns = new Columns(table);
  function asStored(values: Values[]): string[] {
    const byColumn = contributions(columns, values);
    const byKey = new Map<string, string[]>();
    for (const { field, sql } of values) byKey.set(keyOf(field), [...(byKey.get(keyOf(field)) ?? []), sql]);
    return [...shown, ...own].map((column) => {
      const parts = "key" in column ? byKey.get(column.key) : byColumn.get(column.id);
      return `CAST(${firstOf(parts, column.type)} AS ${column.sql})`;
    });
  }
  const names = [...shown, ...own].map(({ name }) => identifier(name));
  if (erasing) {
    const kept = ["_spoke", "_artifact", ...names.map((name, at) => `v${at} AS ${name}`)];
    return `FROM (SELECT ${kept} FROM (${selectJudged(erasing, files, asStored)}) WHERE NOT is_met)`;
  }
  const named = (values: Values[]): string[] => asStored(values).map((sql, at) => `${sql} AS ${names[at]}`);
  return `SELECT ${["_spoke", "_artifact", ...names]} FROM (${scanFiles(files, named)})`;
}

/** Writes the files' rows to one file, sorted by time, and proves that it holds the same rows. Runs in a SQL process. */
export async function writeMerged(connection: DuckDBConnection, job: MergeJob): Promise<MergeResult> {
  const { shown: columns, own, files, target } = job;
  // Merging a rotten file would give its wrong values a fresh hash.
  const damaged = await findChanged(files);
  if (damaged.length > 0) return { damaged };

  const select = selectStored(job);
  const order = ["time", "_nanos"].filter((key) => columns.some(({ name }) => fold(name) === key));
  const provenance = Object.entries(provenanceFields).map(([name, field]) => ({
    name,
    field,
    ids: field,
    iceberg: "string",
  }));
  const ids = [...provenance, ...columns, ...own].map(({ name, ids }) => `${identifier(name)}: ${ids}`);
  const groupRows = Math.min(mostGroupRows, Math.max(2048, Math.floor(mostGroupCells / ids.length)));
  try {
    // Unsorted, DuckDB would set up a buffer for each row group that it reads, at fifteen times the cost.
    // Version 2 has the delta encoding, in which evenly spaced times take almost no room.
    const { rowsChanged: rows } = await connection.run(`
      COPY (${select} ORDER BY ${order.length > 0 ? `${order}, _artifact` : "row_number() OVER ()"}) TO ${literal(target)}
      (FORMAT parquet, PARQUET_VERSION v2, ROW_GROUP_SIZE ${groupRows}, COMPRESSION zstd,
       FIELD_IDS {${ids}}${unitsOption(columns)})`);
    const [before, after] = [
      await summary(connection, select),
      await summary(connection, `FROM ${readParquet([target])}`),
    ];
    if (before !== after) return { inexact: "the copy differs from the originals" };
    const statistics = await statisticsOf(connection, readParquet([target]), [...provenance, ...columns]);
    return { ...(await hashFile(target)), rows, statistics: JSON.stringify(statistics) };
  } catch (error) {
    if (/^(Out of Memory|IO|Permission|FATAL) Error/.test(messageOf(error))) throw error;
    // After an internal error the connection can read nothing more.
    const locals = messageOf(error).startsWith("INTERNAL") ? [] : files.map(({ local }) => local);
    const undecodable = await findDamaged(connection, locals, locals.length);
    if (undecodable.length > 0) return { damaged: undecodable.map((local) => locals.indexOf(local)) };
    return { inexact: messageOf(error).split("\n")[0] ?? "" };
  }
}
