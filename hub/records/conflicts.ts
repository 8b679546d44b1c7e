import { sql } from "kysely";
import { Fault } from "../../protocol/fault.js";
import type { Artifact } from "./artifacts.js";
import { Copies } from "./copies.js";
import type { Db } from "./db.js";
import { isOfTable } from "./gaps.js";
import { addHoldings } from "./holdings.js";
import { reviewGaps } from "./ledger/record.js";
import { recordTables } from "./schema.js";
import { pathKey } from "./stored-form.js";
import { notHeldIds } from "./views.js";

/** The copies that do not own their path: those in conflict, and those that lost one. */
export function copiesNotHeld(db: Db): Promise<Pick<Artifact, "spoke_id" | "path" | "state">[]> {
  const copies = recordTables(db).selectFrom("artifacts").select(["spoke_id", "path", "state"]);
  return copies.where("state", "!=", sql.lit("held" as const)).execute();
}

/** Open conflicts by spoke, with the first path. A spoke with no ledger has them too, so the gaps cannot tell. */
export function countConflicts(db: Db, table?: string): Promise<{ spoke_id: string; count: number; path: string }[]> {
  let query = recordTables(db)
    .selectFrom("artifacts")
    .select(({ fn }) => ["spoke_id", fn.countAll<number>().as("count"), fn.min("path").as("path")])
    .where("id", "in", notHeldIds)
    .where("state", "=", "conflict");
  if (table !== undefined) query = query.where(isOfTable(table));
  return query.groupBy("spoke_id").execute();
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
