import { setImmediate } from "node:timers/promises";
import { type Range, type Ranges, union } from "../../../protocol/ranges.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { CatalogDb } from "./schema.js";

export async function recordChanges(trx: CatalogDb, artifacts: number[]): Promise<void> {
  for (const some of inChunks(artifacts)) {
    const parts = await trx
      .selectFrom("catalog_artifacts as part")
      .innerJoin("catalog_files as file", "file.id", "part.file_id")
      .select(["file.table_id", "part.min_time", "part.max_time"])
      .where("part.artifact_id", "in", some)
      .execute();
    const changes = [...new Set(parts.map(({ table_id }) => table_id))].flatMap((table_id) => {
      const own = parts.filter((part) => part.table_id === table_id);
      // The catalog's spans are a millisecond too wide at each end. A file with no rows has an inverted one.
      const spans = own.map(({ min_time, max_time }): Range => [min_time + 1, max_time - 1]);
      return union(spans.filter(([min, max]) => min <= max)).map(([min_time, max_time]) => ({
        table_id,
        min_time,
        max_time,
      }));
    });
    if (changes.length > 0) await trx.insertInto("catalog_changes").values(changes).execute();
  }
}

/** Readers are seldom further behind than this many changes. */
const exactChanges = 100;
const dayMs = 86_400_000;

/**
 * Leaves one older change for each day of a table. A span only ever moves to a later change, so a reader that is far
 * behind sees more than it must, and never less.
 */
export async function foldChanges(db: CatalogDb, table: number): Promise<void> {
  const changes = db.selectFrom("catalog_changes").selectAll().where("table_id", "=", table);
  const newest = await changes.orderBy("id", "desc").limit(1).offset(exactChanges).executeTakeFirst();
  const older = changes.where("id", "<=", newest?.id ?? 0).orderBy("id");
  for (let after = 0; after < (newest?.id ?? 0); await setImmediate()) {
    const page = await older.where("id", ">", after).limit(5000).execute();
    after = page.at(-1)?.id ?? Number.POSITIVE_INFINITY;
    const days = new Map<string, (typeof page)[number]>();
    const [gone, grown] = [[] as number[], new Set<string>()];
    for (const { id, min_time, max_time } of page) {
      const day = `${Math.floor(min_time / dayMs)} ${Math.floor(max_time / dayMs)}`;
      const before = days.get(day);
      if (before) {
        gone.push(before.id);
        grown.add(day);
      }
      const [min, max] = [before?.min_time ?? min_time, before?.max_time ?? max_time];
      days.set(day, { id, table_id: table, min_time: Math.min(min, min_time), max_time: Math.max(max, max_time) });
    }
    if (gone.length === 0) continue;
    await db.transaction().execute(async (trx) => {
      for (const [day, { id, ...span }] of days) {
        if (grown.has(day)) await trx.updateTable("catalog_changes").set(span).where("id", "=", id).execute();
      }
      for (const some of inChunks(gone)) await trx.deleteFrom("catalog_changes").where("id", "in", some).execute();
    });
  }
}

export async function lastChange(db: CatalogDb, table: number): Promise<number> {
  const query = db.selectFrom("catalog_changes").select("id").where("table_id", "=", table).orderBy("id", "desc");
  return (await query.limit(1).executeTakeFirst())?.id ?? 0;
}

/** The spans that changed after one change and up to another, as `coarsen` gives them. */
export async function changedSpans(
  db: CatalogDb,
  table: number,
  [after, last]: Range,
  coarsen: (time: number) => number,
): Promise<Ranges> {
  let spans: Ranges = [];
  for (let from: number | undefined = after; from !== undefined; ) {
    const page: { id: number; min_time: number; max_time: number }[] = await db
      .selectFrom("catalog_changes")
      .selectAll()
      .where("table_id", "=", table)
      .where("id", ">", from)
      .where("id", "<=", last)
      .orderBy("id")
      .limit(5000)
      .execute();
    spans = union(
      spans,
      page.map(({ min_time, max_time }) => [coarsen(min_time), coarsen(max_time)]),
    );
    from = page.at(-1)?.id;
  }
  return spans;
}

/** The last change that started a run of the pipelines which watch this list of tables. */
export async function arrivalMark(db: CatalogDb, tables: string): Promise<number> {
  return (
    (await db.selectFrom("arrival_marks").selectAll().where("tables", "=", tables).executeTakeFirst())?.change_id ?? 0
  );
}

export async function setArrivalMark(db: CatalogDb, tables: string, change_id: number): Promise<void> {
  await db
    .insertInto("arrival_marks")
    .values({ tables, change_id })
    .onConflict((conflict) => conflict.column("tables").doUpdateSet({ change_id }))
    .execute();
}
