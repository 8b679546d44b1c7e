import { sql } from "kysely";
import { type Filter, touches } from "../../../src/sql/files/filter.js";
import { artifactView, notHeldIds } from "../../records/views.js";
import type { CatalogDb } from "./schema.js";

export interface CatalogFile {
  id: number;
  spoke_id: string;
  /** The artifact's path, for an original. */
  path: string | null;
  location: string;
  sha256: string;
  size: number;
  layout_id: number | null;
  problem: string | null;
}

export const artifactName = (artifact: { spoke_id: string; path: string }): string =>
  `${artifact.spoke_id}/${artifact.path}`;

/** What a message calls a file. */
export const fileName = ({ spoke_id, path, location }: Pick<CatalogFile, "spoke_id" | "path" | "location">): string =>
  path === null ? location : artifactName({ spoke_id, path });

// The return type is Kysely's builder, so it is left to inference.
export function selectFiles(db: CatalogDb) {
  return db
    .selectFrom("catalog_files as file")
    .leftJoin(artifactView, "artifact.id", "file.artifact_id")
    .select(["file.id", "file.spoke_id", "artifact.path", "file.size", "file.layout_id", "file.problem"])
    .select(sql<string>`coalesce(file.location, artifact.location, '')`.as("location"))
    .select(sql<string>`coalesce(file.sha256, artifact.sha256)`.as("sha256"));
}

/** The files that may hold a row which passes any of the filters. */
export async function filesOf(db: CatalogDb, table: number, filters: Filter[]): Promise<CatalogFile[]> {
  const found = new Map<number, CatalogFile>();
  for (const { spokes, from, to } of new Map(filters.map((filter) => [JSON.stringify(filter), filter])).values()) {
    if (spokes?.length === 0) continue;
    let query = selectFiles(db).where("file.table_id", "=", table);
    if (spokes) query = query.where("file.spoke_id", "in", spokes);
    if (from !== undefined) query = query.where("file.max_time", ">=", from);
    if (to !== undefined) query = query.where("file.min_time", "<=", to);
    for (const file of await query.orderBy("file.spoke_id").orderBy("file.max_time").execute()) {
      found.set(file.id, file);
    }
  }
  return [...found.values()];
}

/** The artifacts whose rows no query may see: those retracted, and those that lost their path. */
// The return type is Kysely's builder, so it is left to inference.
export const hiddenIds = (db: CatalogDb) => db.selectFrom("retractions").select("artifact_id as id").union(notHeldIds);

/** Their names, by file. */
export async function hiddenArtifacts(db: CatalogDb): Promise<Map<number, string[]>> {
  const rows = await db
    .selectFrom("catalog_artifacts")
    .innerJoin(artifactView, "artifact.id", "artifact_id")
    .select(["file_id", "spoke_id", "path"])
    .where("artifact_id", "in", hiddenIds(db))
    .execute();
  const byFile = new Map<number, string[]>();
  for (const row of rows) {
    if (row.file_id === null) continue;
    if (!byFile.has(row.file_id)) byFile.set(row.file_id, []);
    byFile.get(row.file_id)?.push(artifactName(row));
  }
  return byFile;
}

/** The artifacts whose rows a merged file shows, by the layout that they came in: how many, and the first one's name. */
export async function originsOf(
  db: CatalogDb,
  file: number,
): Promise<{ layout_id: number | null; first: string; count: number }[]> {
  const groups = db
    .selectFrom("catalog_artifacts")
    .select(({ fn }) => ["layout_id", fn.min("artifact_id").as("first"), fn.countAll<number>().as("count")])
    .where("file_id", "=", file)
    .where("artifact_id", "not in", hiddenIds(db))
    .groupBy("layout_id");
  const rows = await db
    .selectFrom(groups.as("origin"))
    .innerJoin(artifactView, "artifact.id", "origin.first")
    .select(["layout_id", "count", "spoke_id", "path"])
    .orderBy("artifact.id")
    .execute();
  return rows.map((row) => ({ layout_id: row.layout_id, first: artifactName(row), count: row.count }));
}

export async function hasFiles(db: CatalogDb, table_id: number, ...spokes: string[]): Promise<boolean> {
  if (spokes.length === 0) return false;
  const own = db
    .selectFrom("catalog_files")
    .select("id")
    .where("table_id", "=", table_id)
    .where("spoke_id", "in", spokes);
  return !!(await own.limit(1).executeTakeFirst());
}

export function countFiles(db: CatalogDb): Promise<Record<"files" | "rows" | "unreadable", number | null>> {
  return db
    .selectFrom("catalog_files")
    .select(({ fn }) => [
      fn.countAll<number>().as("files"),
      fn.sum<number | null>("rows").as("rows"),
      fn.count<number>("problem").as("unreadable"),
    ])
    .executeTakeFirstOrThrow();
}

/** For a copy of the state that is opened without Kysely. */
export const mergedFilesSql = "SELECT location, sha256, size FROM catalog_files WHERE location IS NOT NULL";

/** The files that a query with these filters would have to leave out. */
export async function unreadableFiles(
  db: CatalogDb,
  table: number | undefined,
  filters: Filter[],
): Promise<CatalogFile[]> {
  const all = selectFiles(db).where("file.problem", "is not", null);
  const damaged = table === undefined ? all : all.where("file.table_id", "=", table);
  const files = await damaged.select(["file.min_time", "file.max_time"]).execute();
  const hidden = files.length > 0 ? await hiddenArtifacts(db) : undefined;
  return files.filter((file) => touches(filters, file) && (file.path === null || !hidden?.has(file.id)));
}

/** How many files of each spoke keep a table from being complete in that way. */
export async function countUnreadable(db: CatalogDb): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  for (const { spoke_id } of await unreadableFiles(db, undefined, [{}]))
    counts.set(spoke_id, (counts.get(spoke_id) ?? 0) + 1);
  return counts;
}
