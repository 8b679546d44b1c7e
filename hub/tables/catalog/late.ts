// Which of a table's artifacts a reader has not had, given how far it has read.
import { sql } from "kysely";
import { countOf, type Range, type Ranges, rangesOf, subtract, union } from "../../../protocol/ranges.js";
import { allTime } from "../../../src/sql/files/filter.js";
import { hiddenIds } from "./files.js";
import type { CatalogDb } from "./schema.js";

/** A reader has had the artifacts up to the ID `after`, but for those that it `skipped`. */
export interface Progress {
  after: number;
  skipped: Ranges;
}

/** Beyond this many late artifacts, all of the time that was asked about counts as late. */
const mostLate = 2000;

// The return type is Kysely's builder, so it is left to inference. With `byId`, the table's index is kept out of the plan.
function partsOf(db: CatalogDb, table: number, byId: boolean) {
  return db
    .selectFrom("catalog_artifacts as part")
    .innerJoin("catalog_files as file", "file.id", "part.file_id")
    .where(byId ? sql<number>`file.table_id + 0` : "file.table_id", "=", table);
}

/** The ID of a table's newest artifact, if that is later than `after`. */
export async function lastArtifact(db: CatalogDb, table: number, after: number): Promise<number> {
  const later = partsOf(db, table, true).select("part.artifact_id").where("part.artifact_id", ">", after);
  return (await later.orderBy("part.artifact_id", "desc").limit(1).executeTakeFirst())?.artifact_id ?? after;
}

/** A table's artifacts whose rows no reader gets at present: retracted, in conflict or unreadable. */
export async function unusedArtifacts(db: CatalogDb, table: number): Promise<Ranges> {
  const hidden = partsOf(db, table, true).where("part.artifact_id", "in", hiddenIds(db));
  const unreadable = partsOf(db, table, false).where("file.problem", "is not", null);
  const found = await hidden.select("part.artifact_id").union(unreadable.select("part.artifact_id")).execute();
  return rangesOf(found.map(({ artifact_id }) => artifact_id));
}

/** The spans of the rows that a table has, within some time and of some spokes, and that a reader has not had. */
export async function lateSpans(
  db: CatalogDb,
  table: number,
  { after, skipped }: Progress,
  [from, to]: Range,
  spokes?: string[],
): Promise<Ranges> {
  const returned = skipped.length > 0 ? subtract(skipped, await unusedArtifacts(db, table)) : [];
  if (countOf(returned) > mostLate) return [[from, to]];
  const spans: Range[] = [];
  for (const [first, last] of [...returned, [after + 1, Number.MAX_SAFE_INTEGER] as Range]) {
    const isBounded = first > after && to < allTime.max_time;
    const parts = await partsOf(db, table, !isBounded)
      .select(["part.min_time", "part.max_time"])
      .where((part) => part.between("part.artifact_id", first, last))
      .where("part.artifact_id", "not in", hiddenIds(db))
      .where("part.rows", ">", 0)
      .where("file.problem", "is", null)
      .where((row) => row.and([row("file.max_time", ">", from), row("file.min_time", "<", to)]))
      .where((row) => row.and([row("part.max_time", ">", from), row("part.min_time", "<", to)]))
      .$if(!!spokes, (some) => some.where("file.spoke_id", "in", ["", ...(spokes ?? [])]))
      .limit(mostLate + 1)
      .execute();
    if (parts.length > mostLate) return [[from, to]];
    spans.push(...parts.map(exactSpan));
  }
  return union(spans);
}

/** The catalog rounds a span outwards by a millisecond, unless it is all of time. */
export const exactSpan = ({ min_time, max_time }: typeof allTime): Range =>
  min_time === allTime.min_time ? [min_time, max_time] : [min_time + 1, max_time - 1];
