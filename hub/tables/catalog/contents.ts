import type { RawBuilder } from "kysely";
import { sql } from "kysely";
import type { Scope } from "../../../src/platform/auth/scope.js";
import { allowsSpoke } from "../../../src/platform/auth/scope.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { allTime } from "../../../src/sql/files/filter.js";
import { artifactView } from "../../records/views.js";
import type { CatalogDb } from "./schema.js";
import type { Table } from "./tables.js";

// What the tables hold, as people are shown it.

/** The catalog rounds a file's span outwards by a millisecond, and uses all of time for one that is not known. */
const earliest = sql<number | null>`nullif(part.min_time, ${allTime.min_time}) + 1`;
const latest = sql<number | null>`nullif(part.max_time, ${allTime.max_time}) - 1`;

/** Null unless an erasure bears on the artifact. */
const erasedRows = sql<number | null>`(select sum(rows) from erased_artifacts where artifact_id = artifact.id)`;

/** Artifacts with what the catalog knows of them. */
// The return type is Kysely's builder, so it is left to inference.
export function selectArtifacts(db: CatalogDb) {
  return db
    .selectFrom(artifactView)
    .leftJoin("catalog_artifacts as part", "part.artifact_id", "artifact.id")
    .leftJoin("catalog_files as file", "file.id", "part.file_id")
    .leftJoin("retractions", "retractions.artifact_id", "artifact.id")
    .selectAll("artifact")
    .select(["part.rows", earliest.as("min_time"), latest.as("max_time"), "file.problem"])
    .select(["file.location as merged_into", "retractions.reason as retraction"])
    .select(erasedRows.as("erased_rows"))
    .select(
      sql<string>`case when artifact.state != 'held' then artifact.state
        when artifact.location is null and coalesce(part.rows, 0) = 0 and ${erasedRows} is not null then 'erased'
        when retractions.artifact_id is not null then 'retracted'
        when part.artifact_id is not null and part.file_id is null then 'expired' else 'held' end`.as("shown_state"),
    );
}

export type ArtifactRow = Awaited<ReturnType<ReturnType<typeof selectArtifacts>["executeTakeFirstOrThrow"]>>;

export interface Share {
  spoke: string;
  artifacts: number;
  unreadable: number;
  rows: number;
  min_time: number | null;
  max_time: number | null;
}

/** What each spoke has in a table, without retracted and expired rows. */
export async function sharesOf(db: CatalogDb, table: Table, scope: Scope): Promise<Share[]> {
  const shares = await db
    .selectFrom("catalog_files as file")
    .innerJoin("catalog_artifacts as part", "part.file_id", "file.id")
    .innerJoin(artifactView, "artifact.id", "part.artifact_id")
    .leftJoin("retractions", "retractions.artifact_id", "part.artifact_id")
    .select(({ fn }) => [
      "file.spoke_id as spoke",
      fn.countAll<number>().as("artifacts"),
      fn.count<number>("problem").as("unreadable"),
      fn.sum<number>("part.rows").as("rows"),
      fn.min(earliest).as("min_time"),
      fn.max(latest).as("max_time"),
    ])
    .where("file.table_id", "=", table.id)
    .where("artifact.state", "=", "held")
    .where("retractions.artifact_id", "is", null)
    .groupBy("file.spoke_id")
    .execute();
  return shares.filter(({ spoke }) => allowsSpoke(scope, spoke));
}

/** Whether the rows of any of a table's artifacts with these IDs have expired, or cannot be read. */
export async function hasLostRows(db: CatalogDb, table: string, [first, last]: [number, number]): Promise<boolean> {
  const lost = db
    .selectFrom("catalog_artifacts as part")
    .innerJoin(artifactView, "artifact.id", "part.artifact_id")
    .leftJoin("catalog_files as file", "file.id", "part.file_id")
    .select("part.artifact_id")
    .where((row) => row.between("part.artifact_id", first, last))
    .where(sql`lower(artifact.table_name)`, "=", table.toLowerCase())
    .where("part.rows", ">", 0)
    .where((row) => row.or([row("part.file_id", "is", null), row("file.problem", "is not", null)]));
  return (await lost.limit(1).executeTakeFirst()) !== undefined;
}

/** Whether rows of a table from this time may have expired. */
export async function hasExpiredRows(
  db: CatalogDb,
  table: string,
  { from, to }: { from: number; to: number },
): Promise<boolean> {
  const expired = db
    .selectFrom("catalog_artifacts as part")
    .innerJoin(artifactView, "artifact.id", "part.artifact_id")
    .select("part.artifact_id")
    .where("part.file_id", "is", null)
    .where("part.rows", ">", 0)
    .where("part.min_time", "<", to - 1)
    .where("part.max_time", ">", from)
    .where(sql`lower(artifact.table_name)`, "=", table.toLowerCase());
  return (await expired.limit(1).executeTakeFirst()) !== undefined;
}

/** How many rows these artifacts have that have not expired. */
export async function countRows(db: CatalogDb, artifacts: number[]): Promise<number> {
  const parts = db.selectFrom("catalog_artifacts").select("rows").where("file_id", "is not", null);
  let rows = 0;
  for (const some of inChunks(artifacts))
    for (const part of await parts.where("artifact_id", "in", some).execute()) rows += part.rows;
  return rows;
}

// The catalog rounds a span outwards by a millisecond. Rows with no time count where their file arrived.
const startOf = (of: string, otherwise: string): RawBuilder<number> =>
  sql`coalesce(nullif(${sql.ref(`${of}.min_time`)}, ${sql.lit(allTime.min_time)}) + 1, ${sql.ref(otherwise)})`;
const endOf = (of: string, otherwise: string): RawBuilder<number> =>
  sql`coalesce(nullif(${sql.ref(`${of}.max_time`)}, ${sql.lit(allTime.max_time)}) - 1, ${sql.ref(otherwise)})`;

/** The time that each spoke's files in a table cover. */
export function fileSpans(
  db: CatalogDb,
  table: number,
): Promise<{ spoke_id: string; earliest: number; latest: number }[]> {
  return db
    .selectFrom("catalog_files as file")
    .select(({ fn }) => [
      "spoke_id",
      fn.min(startOf("file", "added_at")).as("earliest"),
      fn.max(endOf("file", "added_at")).as("latest"),
    ])
    .where("table_id", "=", table)
    .groupBy("spoke_id")
    .execute();
}

/** Counts a spoke's readable artifacts in a table by the slots of time, `a` to `b`, that their rows cover. */
export function artifactSlots(
  db: CatalogDb,
  table: number,
  {
    spoke,
    from,
    to,
    slotOf,
  }: { spoke: string; from: number; to: number; slotOf(time: RawBuilder<unknown>): RawBuilder<number> },
): Promise<{ a: number; b: number; count: number }[]> {
  const [start, end] = [startOf("part", "artifact.received_at"), endOf("part", "artifact.received_at")];
  return db
    .selectFrom("catalog_files as file")
    .innerJoin("catalog_artifacts as part", "part.file_id", "file.id")
    .innerJoin(artifactView, "artifact.id", "part.artifact_id")
    .leftJoin("retractions", "retractions.artifact_id", "part.artifact_id")
    .select(({ fn }) => [slotOf(start).as("a"), slotOf(end).as("b"), fn.countAll<number>().as("count")])
    .where((one) => one.and({ "file.table_id": table, "file.spoke_id": spoke, "artifact.state": "held" }))
    .where("file.max_time", ">=", from)
    .where("file.min_time", "<", to)
    .where("file.problem", "is", null)
    .where("retractions.artifact_id", "is", null)
    .groupBy(["a", "b"])
    .execute();
}

/** The IDs of a table's newest artifacts, and of the newest of each layout from each spoke. `total` counts them all. */
export async function sampleArtifacts(
  db: CatalogDb,
  table: Table,
  { spokes }: Scope,
  newest: number,
): Promise<{ sample: { id: number; layout_id: number | null }[]; total: number }> {
  const parts = db
    .selectFrom("catalog_files as file")
    .innerJoin("catalog_artifacts as part", "part.file_id", "file.id")
    .leftJoin("retractions", "retractions.artifact_id", "part.artifact_id")
    .select("part.layout_id")
    .where("file.table_id", "=", table.id)
    .where("retractions.artifact_id", "is", null)
    .where((row) => (spokes ? row.or(spokes.length > 0 ? [row("file.spoke_id", "in", spokes)] : []) : row.and([])));
  const latest = await parts
    .select("part.artifact_id as id")
    .orderBy("part.artifact_id", "desc")
    .limit(newest)
    .execute();
  if (latest.length < newest) return { sample: latest, total: latest.length };
  const shapes = await parts
    .select(({ fn }) => [fn.max<number>("part.artifact_id").as("id"), fn.countAll<number>().as("count")])
    .groupBy(["file.spoke_id", "part.layout_id"])
    .execute();
  const sample = new Map([...latest, ...shapes].map(({ id, layout_id }) => [id, { id, layout_id }]));
  return { sample: [...sample.values()], total: shapes.reduce((sum, { count }) => sum + count, 0) };
}
