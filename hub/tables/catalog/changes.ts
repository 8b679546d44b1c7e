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
