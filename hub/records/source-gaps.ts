// Stretches of time in which a source lost rows before any ledger could declare them.
import { sql } from "kysely";
import type { SourceGap as ToldGap } from "../../protocol/ledger.js";
import { inChunks } from "../../src/platform/state/state.js";
import { allTime } from "../../src/sql/files/filter.js";
import { fold } from "../../src/sql/quote.js";
import type { Db } from "./db.js";
import { type RecordTables, recordTables } from "./schema.js";

export type SourceGap = RecordTables["source_gaps"];

/** A loss that goes on is told again with a later end, and stays one gap. A fork repeats it, which changes nothing. */
export async function recordSourceGap(
  trx: Db,
  spoke_id: string,
  { source, tables, from = allTime.min_time, until, rows, reason }: ToldGap,
  isCertain = true,
): Promise<void> {
  const gap = {
    ...{ spoke_id, source: source.slice(0, 200), reason: reason.slice(0, 500), rows: rows ?? null },
    ...{ min_time: Math.min(from, until), max_time: Math.max(from, until), certain: isCertain ? 1 : 0 },
  };
  const keys = new Set(tables?.map((table) => fold(table).slice(0, 512)) ?? [""]);
  for (const some of inChunks([...keys])) {
    await recordTables(trx)
      .insertInto("source_gaps")
      .values(some.map((table_key) => ({ ...gap, table_key })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
  if (from === allTime.min_time) return;
  await sql`delete from source_gaps where spoke_id = ${spoke_id} and source = ${gap.source} and min_time = ${gap.min_time}
    and exists (select 1 from source_gaps as later where later.table_key = source_gaps.table_key
      and later.max_time > source_gaps.max_time and later.min_time = source_gaps.min_time
      and later.spoke_id = source_gaps.spoke_id and later.source = source_gaps.source)`.execute(recordTables(trx));
}

/** Those that bear on a table, or all, which end at `from` or later. */
export function sourceGaps(db: Db, table?: string, from = allTime.min_time): Promise<SourceGap[]> {
  const gaps = recordTables(db).selectFrom("source_gaps").selectAll().where("max_time", ">=", from);
  return (table === undefined ? gaps : gaps.where("table_key", "in", ["", fold(table)])).execute();
}

/** How many each spoke has had. One that bears on several tables counts once. */
export function countSourceGaps(db: Db): Promise<{ spoke_id: string; count: number }[]> {
  const distinct = recordTables(db)
    .selectFrom("source_gaps")
    .select(["spoke_id", "source", "min_time", "max_time"])
    .distinct()
    .where("certain", "=", 1);
  return recordTables(db)
    .selectFrom(distinct.as("losses"))
    .select(({ fn }) => ["spoke_id", fn.countAll<number>().as("count")])
    .groupBy("spoke_id")
    .execute();
}
