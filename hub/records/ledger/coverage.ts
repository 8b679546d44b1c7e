import { conflictTotals } from "../conflicts.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { countSourceGaps } from "../source-gaps.js";
import { absentEntries } from "./absent.js";
import { listForks } from "./forks.js";

/** What a spoke's ledger declares, against what the hub has. */
export interface Coverage {
  /** Held, missing, conflicting and lost together. */
  declared: number;
  held: number;
  held_bytes: number;
  missing: number;
  missing_bytes: number;
  conflicts: number;
  lost: number;
  /** Ledger entries known to exist that have not arrived. They may declare more. */
  unseen_entries: number;
  /** Ledger entries that the hub lacks and that will not come. */
  lost_entries: number;
  /** Stretches of time in which one of its sources lost rows. */
  lost_at_source: number;
  /** Forks that nobody has dismissed. `listForks` has the details. */
  forks: number;
  /** Two devices are writing under this ID. */
  cloned: boolean;
  /** Source ranges that both sides of those forks read, up to 100 for each. */
  rereads: number;
}

export const noCoverage: Coverage = {
  declared: 0,
  held: 0,
  held_bytes: 0,
  missing: 0,
  missing_bytes: 0,
  conflicts: 0,
  lost: 0,
  unseen_entries: 0,
  lost_entries: 0,
  lost_at_source: 0,
  forks: 0,
  cloned: false,
  rereads: 0,
};

export async function coverageBySpoke(db: Db): Promise<Map<string, Coverage>> {
  const all = new Map<string, Coverage>();
  const of = (spoke: string): Coverage => {
    const coverage = all.get(spoke) ?? { ...noCoverage };
    all.set(spoke, coverage);
    return coverage;
  };
  for (const { spoke_id, artifacts, bytes } of await recordTables(db).selectFrom("holdings").selectAll().execute()) {
    Object.assign(of(spoke_id), { declared: artifacts, held: artifacts, held_bytes: bytes });
  }
  // A fork declares an artifact again. Alphabetical order happens to put the most telling state first.
  const distinct = recordTables(db)
    .selectFrom("gaps")
    .select(({ fn }) => ["spoke_id", fn.min("state").as("state"), fn.min("size").as("size")])
    .groupBy(["spoke_id", "path", "sha256"]);
  const gaps = await recordTables(db)
    .selectFrom(distinct.as("distinct_gaps"))
    .select(({ fn }) => ["spoke_id", "state", fn.countAll<number>().as("count"), fn.sum<number>("size").as("bytes")])
    .groupBy(["spoke_id", "state"])
    .execute();
  for (const { spoke_id, state, count, bytes } of gaps) {
    if (state === "missing") of(spoke_id).missing_bytes = bytes;
    of(spoke_id).declared += count;
    if (state !== "conflict") of(spoke_id)[state] += count;
  }
  for (const [spoke, { unseen, lost }] of await absentEntries(db)) {
    Object.assign(of(spoke), { unseen_entries: unseen, lost_entries: lost });
  }
  for (const { spoke_id, count } of await conflictTotals(db)) of(spoke_id).conflicts = count;
  for (const { spoke_id, count } of await countSourceGaps(db)) of(spoke_id).lost_at_source = count;
  for (const { spoke_id, kind, rereads } of await listForks(db)) {
    of(spoke_id).forks++;
    of(spoke_id).cloned ||= kind === "clone";
    of(spoke_id).rereads += rereads.length;
  }
  return all;
}
