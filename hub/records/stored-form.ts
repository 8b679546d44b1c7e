// How a row of `artifacts` is kept small. It stays for ever, so each byte counts half a million times a year.
import { hash } from "node:crypto";
import { type Insertable, type Kysely, type RawBuilder, sql } from "kysely";
import { isPostgres } from "../../src/platform/state/dialect.js";
import type { RecordTables } from "./schema.js";

type NewRow = Insertable<RecordTables["artifacts"]>;

const threeBytes = (text: string): number => Number.parseInt(hash("sha256", text).slice(0, 6), 16);

/**
 * The number that paths are indexed by, at a third of the size of an index on the text. It is stored data. Its high
 * half leaves out the time and the random part of a name, so a day's files of one table are neighbours in the index.
 */
export const pathKey = (path: string): number =>
  (threeBytes(path.slice(0, -31)) - 2 ** 23) * 2 ** 24 + threeBytes(path);

/** The condition for artifacts on these paths. Without it, a search by path reads every row. */
export function isOnPaths(paths: string[], table = "artifacts"): RawBuilder<boolean> {
  if (paths.length === 0) return sql`1 = 0`;
  const [key, path] = [sql.ref(`${table}.path_key`), sql.ref(`${table}.path`)];
  return sql`${key} in (${sql.join(paths.map(pathKey))}) and ${path} || '' in (${sql.join(paths)})`;
}

/** What to set, to give an artifact a location or none. */
export function storedLocation(db: Kysely<RecordTables>, location: string | null, usual?: string): Partial<NewRow> {
  return isPostgres(db) ? { location } : ({ place: location === usual ? "" : location } as Partial<NewRow>);
}

/**
 * SQLite keeps hash and epoch as bytes, the table's name as a length and the usual location and route as nothing, and
 * works out their texts when they are read.
 */
export function storedForm(db: Kysely<RecordTables>, row: Omit<NewRow, "path_key">): NewRow {
  const path_key = pathKey(row.path);
  if (isPostgres(db)) return { ...row, path_key };
  const { sha256, table_name, location = null, route, epoch, ...rest } = row;
  const table_length = table_name ? [...table_name].length : null;
  return {
    ...rest,
    ...storedLocation(db, location, `data/${row.spoke_id}/${row.path}`),
    path_key,
    other_route: route === "link" ? null : route,
    epoch_bytes: epoch ? Buffer.from(epoch, "hex") : null,
    digest: Buffer.from(sha256, "hex"),
    table_length,
  } as unknown as NewRow;
}

/** Rollups look for their partitions by folder. With this condition, a range of their paths is indexed. */
export const isOfRollup = sql<boolean>`path like '%/rollup=%'`;
