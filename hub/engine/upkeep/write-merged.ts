import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../../protocol/fault.js";
import { hashFile } from "../../../src/system/hash-file.js";
import type { Column } from "../catalog/columns.js";
import { fold, identifier, literal, readParquet } from "../sql/quote.js";
import { type ScannedFile, selectRows } from "../sql/views.js";

export interface MergeJob {
  columns: Pick<Column, "id" | "name" | "type">[];
  files: (ScannedFile & { sha256: string })[];
  target: string;
}

export type MergeResult =
  | { sha256: string; size: number; rows: number }
  /** The places in `files` of those that are no longer what was received. */
  | { damaged: number[] }
  /** Why these rows cannot be written again exactly. */
  | { inexact: string };

/** Parquet field IDs for the provenance columns, far above those that a table's own columns count up through. */
const provenanceIds = "_spoke: 1000000001, _artifact: 1000000002";

/** The types of the rows, how many there are, and a sum of their hashes. */
async function summary(connection: DuckDBConnection, select: string): Promise<string> {
  const described = (await connection.runAndReadAll(`DESCRIBE ${select}`)).getRows();
  const totals = await connection.runAndReadAll(`SELECT count(*), sum(hash(*COLUMNS(*))) FROM (${select})`);
  return `${described.map(([, type]) => type)} ${totals.getRows()}`;
}

/** Writes the files' rows to one file, sorted by time, and proves that it holds the same rows. Runs in a worker. */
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

  const names = columns.map(({ name }) => identifier(name));
  const select = `SELECT ${["_spoke", "_artifact", ...names]} FROM (${selectRows(columns, files)})`;
  const order = ["time", "_nanos"].filter((key) => columns.some(({ name }) => fold(name) === key));
  const ids = [provenanceIds, ...columns.map(({ id, name }) => `${identifier(name)}: ${id}`)];
  try {
    const { rowsChanged: rows } = await connection.run(`
      COPY (${select} ${order.length > 0 ? `ORDER BY ${order}, _artifact` : ""}) TO ${literal(target)}
      (FORMAT parquet, PARQUET_VERSION v2, COMPRESSION zstd, FIELD_IDS {${ids}})`);
    const [before, after] = [
      await summary(connection, select),
      await summary(connection, `FROM ${readParquet([target])}`),
    ];
    return before === after
      ? { ...(await hashFile(target)), rows }
      : { inexact: "the copy differs from the originals" };
  } catch (error) {
    if (/^(Out of Memory|IO|Permission|FATAL|INTERNAL) Error/.test(messageOf(error))) throw error;
    return { inexact: messageOf(error).split("\n")[0] ?? "" };
  }
}
