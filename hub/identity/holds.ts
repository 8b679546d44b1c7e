// How far each spoke has declared, and what it says that it holds back.
import { sql } from "kysely";
import type { Hold } from "../../protocol/declaration.js";
import { insertRows } from "../../src/platform/state/state.js";
import { fold } from "../../src/sql/quote.js";
import type { Db } from "../records/db.js";
import { type IdentityTables, identityTables } from "./schema.js";

export type HoldRow = IdentityTables["holds"];

/** Replicas' clocks may differ by this much. A moment that is further ahead was taken by a clock that was wrong. */
export const clockToleranceMs = 5000;

/** A stored moment as it may be told: never later than the present, and null if nothing is known. */
export function believed(moment: number | null, now: number): number | null {
  return moment && moment <= now + clockToleranceMs ? Math.min(moment, now) : null;
}

export async function replaceHolds(trx: Db, spoke_id: string, holds: Hold[]): Promise<void> {
  await identityTables(trx).deleteFrom("holds").where("spoke_id", "=", spoke_id).execute();
  await insertRows(identityTables(trx), "holds", holdRows(spoke_id, holds));
}

export function holdRows(spoke_id: string, holds: Hold[]): HoldRow[] {
  return holds.flatMap(({ reason, tables = [""], name = null, since = null, rows = null, detail = null }) =>
    [...new Set(tables.map(fold))].map((table_key) => ({ spoke_id, table_key, reason, name, since, rows, detail })),
  );
}

/** The holds of enabled spokes: those on some tables or on any, and of some reasons or of any. */
export function listHolds(db: Db, { tables, reasons }: { tables?: string[]; reasons?: string[] }): Promise<HoldRow[]> {
  let holds = identityTables(db).selectFrom("holds").selectAll().where("spoke_id", "not in", disabled);
  if (tables) holds = holds.where("table_key", "in", ["", ...tables.map(fold)]);
  return (reasons ? holds.where("reason", "in", reasons) : holds).execute();
}

const disabled = sql<string>`(select id from spokes where enabled = 0)`;

export interface FleetMoment {
  /** Zero if a spoke has never been heard from. Null if there are no spokes. */
  through: number | null;
  /** How many spokes make no declarations, and are judged by their last contact. */
  byContact: number;
}

/** How far all enabled spokes, or those among `spokes`, have declared a table. Each part is one look-up in an index. */
export async function fleetMoment(
  db: Db,
  table: string,
  spokes: string[] | undefined,
  now: number,
): Promise<FleetMoment> {
  const among = (column: string): unknown =>
    spokes ? sql`and ${sql.ref(column)} in (${sql.join(["", ...spokes])})` : sql``;
  const heldFrom = (key: string): unknown => sql`(select since from holds where table_key = ${key} and since is not null
    and spoke_id not in ${disabled} ${among("spoke_id")} order by since limit 1)`;
  const asked = sql`from spokes where enabled = 1 ${among("id")}`;
  const { rows } = await sql<Record<"least" | "most" | "own" | "shared", number | null> & { by_contact: number }>`select
    (select min(coalesce(heard_through, 0)) ${asked}) as least, (select max(coalesce(heard_through, 0)) ${asked}) as most,
    (select count(*) ${asked} and holds is null and heard_through is not null) as by_contact,
    ${heldFrom(fold(table))} as own, ${heldFrom("")} as shared`.execute(identityTables(db));
  const { least = null, most = null, own = null, shared = null, by_contact = 0 } = rows[0] ?? {};
  if (least === null) return { through: null, byContact: 0 };
  const isBelieved = believed(most, now) !== null;
  return { through: isBelieved ? Math.min(least, own ?? now, shared ?? now, now) : 0, byContact: by_contact };
}

/** Forgets what was noted while the hub's clock was ahead, which would otherwise come true as time passes. */
export async function forgetFuture(db: Db, now: number): Promise<void> {
  const spokes = identityTables(db).updateTable("spokes");
  await spokes
    .set({ heard_through: null })
    .where("heard_through", ">", now + clockToleranceMs)
    .execute();
  await spokes
    .set({ last_seen_at: now })
    .where("last_seen_at", ">", now + clockToleranceMs)
    .execute();
}
