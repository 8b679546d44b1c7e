import { countOf } from "../../protocol/ranges.js";
import type { HubDb } from "../schema.js";
import { parseHoldings } from "./epochs.js";

/** What a spoke's ledger declares, against what the hub has. */
export interface Coverage {
  /** Held, missing, conflicting and lost together. */
  declared: number;
  held: number;
  held_bytes: number;
  missing: number;
  conflicts: number;
  lost: number;
  /** Ledger entries known to exist that have not arrived. They may declare more. */
  unseen_entries: number;
  /** Ledger entries that never came from a device that has been replaced. */
  lost_entries: number;
}

export const noCoverage: Coverage = {
  declared: 0,
  held: 0,
  held_bytes: 0,
  missing: 0,
  conflicts: 0,
  lost: 0,
  unseen_entries: 0,
  lost_entries: 0,
};

export async function coverageBySpoke(db: HubDb): Promise<Map<string, Coverage>> {
  const all = new Map<string, Coverage>();
  const of = (spoke: string): Coverage => {
    const coverage = all.get(spoke) ?? { ...noCoverage };
    all.set(spoke, coverage);
    return coverage;
  };
  for (const { spoke_id, artifacts, bytes } of await db.selectFrom("holdings").selectAll().execute()) {
    Object.assign(of(spoke_id), { declared: artifacts, held: artifacts, held_bytes: bytes });
  }
  // A fork declares an artifact again. Alphabetical order happens to put the most telling state first.
  const distinct = db
    .selectFrom("gaps")
    .select(({ fn }) => ["spoke_id", fn.min("state").as("state")])
    .groupBy(["spoke_id", "path", "sha256"]);
  const gaps = await db
    .selectFrom(distinct.as("distinct_gaps"))
    .select(({ fn }) => ["spoke_id", "state", fn.countAll<number>().as("count")])
    .groupBy(["spoke_id", "state"])
    .execute();
  for (const { spoke_id, state, count } of gaps) {
    of(spoke_id).declared += count;
    of(spoke_id)[state === "conflict" ? "conflicts" : state] += count;
  }
  for (const epoch of await db.selectFrom("epochs").selectAll().where("superseded", "=", 0).execute()) {
    of(epoch.spoke_id)[epoch.abandoned ? "lost_entries" : "unseen_entries"] +=
      epoch.head_seq - countOf(parseHoldings(epoch).entries);
  }
  return all;
}
