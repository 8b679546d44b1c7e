import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../../protocol/fault.js";
import { hashFile } from "../../platform/system/hash-file.js";
import { unitsOption } from "../files/units.js";
import { type ScannedFile, selectRows } from "../files/views.js";
import { fold, identifier, literal, readParquet } from "../quote.js";
import { statisticsOf } from "./statistics.js";
import type { StoredColumn } from "./stored.js";
import { provenanceFields } from "./stored.js";

export interface MergeJob {
  /** Each with the table's own type, which its values pass through on the way to the stored one. */
  columns: StoredColumn[];
  files: (ScannedFile & { sha256: string })[];
  target: string;
}

export type MergeResult =
  | { sha256: string; size: number; rows: number; statistics: string }
  /** The places in `files` of those that are no longer what was received. */
  | { damaged: number[] }
  /** Why these rows cannot be written again exactly. */
  | { inexact: string };

/** The types of the rows, how many there are, and a sum of their hashes. */
async function summary(connection: DuckDBConnection, select: string): Promise<string> {
  const described = (await connection.runAndReadAll(`DESCRIBE ${select}`)).getRows();
  const totals = await connection.runAndReadAll(`SELECT count(*), sum(hash(*COLUMNS(*))) FROM (${select})`);
  return `${described.map(([, type]) => type)} ${totals.getRows()}`;
}

/** Writes the files' rows to one file, sorted by time, and proves that it holds the same rows. Runs in a SQL process. */
export async function writeMerged(
  connection: DuckDBConnection,
  { columns, files, target }: MergeJob,
): Promise<MergeResult> {
  // Merging a rotten file would give its wrong values a fresh hash.
  const damaged: number[] = [];
  for (const [at, { local, sha256 }] of files.entries()) {
    if ((await hashFile(local).catch(() => undefined))?.sha256 !== sha256) damaged.push(at);
  }
  if (damaged.length > 0) return { damaged };

  const names = columns.map(({ name, sql }) => `CAST(${identifier(name)} AS ${sql}) AS ${identifier(name)}`);
  const select = `SELECT ${["_spoke", "_artifact", ...names]} FROM (${selectRows(columns, files)})`;
  const order = ["time", "_nanos"].filter((key) => columns.some(({ name }) => fold(name) === key));
  const provenance = Object.entries(provenanceFields).map(([name, field]) => ({
    name,
    field,
    ids: field,
    iceberg: "string",
  }));
  const ids = [...provenance, ...columns].map(({ name, ids }) => `${identifier(name)}: ${ids}`);
  try {
    // Version 1, since Trino and Spark cannot read all of version 2's encodings.
    const { rowsChanged: rows } = await connection.run(`
      COPY (${select} ${order.length > 0 ? `ORDER BY ${order}, _artifact` : ""}) TO ${literal(target)}
      (FORMAT parquet, PARQUET_VERSION v1, COMPRESSION zstd, FIELD_IDS {${ids}}${unitsOption(columns)})`);
    const [before, after] = [
      await summary(connection, select),
      await summary(connection, `FROM ${readParquet([target])}`),
    ];
    if (before !== after) return { inexact: "the copy differs from the originals" };
    const statistics = await statisticsOf(connection, readParquet([target]), [...provenance, ...columns]);
    return { ...(await hashFile(target)), rows, statistics: JSON.stringify(statistics) };
  } catch (error) {
    if (/^(Out of Memory|IO|Permission|FATAL|INTERNAL) Error/.test(messageOf(error))) throw error;
    return { inexact: messageOf(error).split("\n")[0] ?? "" };
  }
}
