import { sql } from "kysely";
import { Fault } from "../../protocol/fault.js";
import { tableOf } from "../../protocol/names.js";
import { inChunks } from "../../src/platform/state/state.js";
import { allTime, type Filter } from "../../src/sql/files/filter.js";
import type { Artifact } from "./artifacts.js";
import { Copies } from "./copies.js";
import type { Db } from "./db.js";
import { few, isOfTable } from "./gaps.js";
import { addHoldings } from "./holdings.js";
import { reviewGaps } from "./ledger/record.js";
import { type RecordTables, recordTables } from "./schema.js";
import { pathKey } from "./stored-form.js";

/** The copies that do not own their path: those in conflict, and those that lost one. */
export function copiesNotHeld(db: Db): Promise<Pick<Artifact, "spoke_id" | "path" | "state">[]> {
  const copies = recordTables(db).selectFrom("artifacts").select(["spoke_id", "path", "state"]);
  return copies.where("state", "!=", sql.lit("held" as const)).execute();
}

export interface ConflictTotal {
  spoke_id: string;
  count: number;
  /** The first of their paths. */
  path: string;
  min_time: number;
  max_time: number;
}

/**
 * Open conflicts by spoke, in one table or in all, that may have a row which passes a filter. A spoke with no ledger
 * has them too, so the gaps give only their times.
 */
export async function conflictTotals(db: Db, table?: string, filters: Filter[] = [{}]): Promise<ConflictTotal[]> {
  if (filters.length === 0) return [];
  const inTable = table === undefined ? sql`` : sql`and ${isOfTable(table)}`;
  const timeOf = (column: "min_time" | "max_time"): unknown => sql`coalesce((select min(${sql.ref(column)}) from gaps
    where gaps.spoke_id = copy.spoke_id and gaps.path = copy.path and gaps.sha256 = copy.sha256), ${sql.lit(allTime[column])})`;
  const passes = few(filters).map(
    ({ spokes, from = allTime.min_time, to = allTime.max_time }) =>
      sql`(max_time >= ${from} and min_time <= ${to} ${spokes ? sql`and spoke_id in (${sql.join(["", ...spokes])})` : sql``})`,
  );
  const { rows } = await sql<ConflictTotal>`
    select spoke_id, count(*) as count, min(path) as path, min(min_time) as min_time, max(max_time) as max_time from (
      select spoke_id, path, ${timeOf("min_time")} as min_time, ${timeOf("max_time")} as max_time from artifacts as copy
      where id in (select id from artifacts where state != 'held') and state = 'conflict' ${inTable}
        and not ${isOtherGap}
      union all
      select spoke_id, path, ${sql.lit(allTime.min_time)}, ${sql.lit(allTime.max_time)} from told_conflicts as told
      where ${isOnlyTold} ${inTable}
    ) as open where ${sql.join(passes, sql` or `)} group by spoke_id`.execute(recordTables(db));
  return rows;
}

/** A copy that was damaged counts as missing or lost instead. */
const isOtherGap = sql<boolean>`exists (select 1 from gaps where gaps.spoke_id = copy.spoke_id
  and gaps.path = copy.path and gaps.sha256 = copy.sha256 and gaps.state in ('missing', 'lost'))`;

const isOnlyTold = sql<boolean>`settled = 0 and not exists (select 1 from artifacts
  where id in (select id from artifacts where state != 'held')
  and artifacts.spoke_id || '' = told.spoke_id and artifacts.path || '' = told.path and artifacts.sha256 = told.sha256)`;

export type ToldConflict = Pick<RecordTables["told_conflicts"], "spoke_id" | "path" | "sha256" | "told_at">;

/** Notes other content for paths, which an Arc spoke has and will not send. */
export async function recordToldConflicts(db: Db, told: ToldConflict[]): Promise<void> {
  for (const some of inChunks(told)) {
    await recordTables(db)
      .insertInto("told_conflicts")
      .values(some.map((one) => ({ ...one, table_name: tableOf(one.path), settled: 0 as const })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** Those that are open, and whose content has not arrived since. */
export function toldConflicts(db: Db, on?: Pick<ToldConflict, "spoke_id" | "path">): Promise<ToldConflict[]> {
  const open = recordTables(db)
    .selectFrom("told_conflicts as told")
    .select(["spoke_id", "path", "sha256", "told_at"])
    .where(isOnlyTold);
  return (on ? open.where("spoke_id", "=", on.spoke_id).where("path", "=", on.path) : open).execute();
}

/** Settles them for the hub's own copy. */
export async function settleToldConflicts(db: Db, spoke: string, path: string): Promise<void> {
  await recordTables(db)
    .updateTable("told_conflicts")
    .set({ settled: 1 })
    .where("spoke_id", "=", spoke)
    .where("path", "=", path)
    .execute();
}

/** Gives a path to one of its copies. */
export async function settleConflict(trx: Db, spoke: string, path: string, sha256: string): Promise<void> {
  const key = { spoke_id: spoke, path, path_key: pathKey(path) };
  const rows = await recordTables(trx)
    .selectFrom("artifacts")
    .selectAll()
    .where((row) => row.and(key))
    .execute();
  const chosen = rows.find((row) => row.sha256 === sha256);
  if (!chosen || rows.length < 2) {
    const message = `${spoke} has no conflict on ${path} with a copy ${sha256}.`;
    throw new Fault("not_found", "unknown_conflict", message, "See `hubward conflicts list`.");
  }
  const onPath = recordTables(trx)
    .updateTable("artifacts")
    .where((row) => row.and(key));
  await onPath.set({ state: "superseded" }).execute();
  await onPath.where("id", "!=", chosen.id).set({ damage: null }).execute();
  await onPath.where("id", "=", chosen.id).set({ state: "held" }).execute();
  await addHoldings(
    trx,
    spoke,
    rows.filter(({ damage }) => !damage),
    -1,
  );
  await addHoldings(trx, spoke, chosen.damage ? [] : [{ ...chosen, state: "held" }]);
  await reviewGaps(trx, spoke, [path], (await Copies.of(trx, spoke, [path])).stateOf);
}
