import { sql } from "kysely";
import { countOf, intersect, type Ranges, subtract, union } from "../../../protocol/ranges.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";

/** Ledger entries that are known to exist, and that the hub does not have. */
export interface Absent {
  /** They are still to come. */
  unseen: number;
  /** They will not come: their device was replaced or rolled back, or pruned them before the hub lost them. */
  lost: number;
}

/** Matches the index `epochs_with_holes`. */
export const hasHoles = sql<boolean>`head_seq > 0 and entries != '[[1,' || cast(head_seq as text) || ']]'`;

const upTo = (last: number): Ranges => (last > 0 ? [[1, last]] : []);

/** Only spokes that lack some are in it. */
export async function absentEntries(db: Db): Promise<Map<string, Absent>> {
  const holed = recordTables(db).selectFrom("epochs").select("spoke_id").where(hasHoles);
  const epochs = await recordTables(db).selectFrom("epochs").selectAll().where("spoke_id", "in", holed).execute();
  const forks =
    epochs.length > 0
      ? await recordTables(db).selectFrom("forks").selectAll().where("spoke_id", "in", holed).execute()
      : [];

  /** The entries that an epoch took over at a fork, and that are kept or accounted for on the other side. */
  function inherited(spoke: string, epoch: string, depth = 0): Ranges {
    const fork = forks.find((one) => one.spoke_id === spoke && one.epoch === epoch);
    if (!fork || fork.cause === "rebuilt" || depth > forks.length) return [];
    if (fork.cause === "joined") return upTo(fork.seq - 1);
    const parent = epochs.find((one) => one.spoke_id === spoke && one.epoch === fork.parent);
    return union(JSON.parse(parent?.entries ?? "[]"), inherited(spoke, fork.parent, depth + 1));
  }

  const all = new Map<string, Absent>();
  for (const { spoke_id: spoke, epoch, head_seq, superseded, abandoned, ...row } of epochs) {
    const pruned: Ranges = JSON.parse(row.pruned);
    const heirs = superseded ? forks.filter((fork) => fork.spoke_id === spoke && fork.parent === epoch) : [];
    const accounted = union(
      JSON.parse(row.entries),
      intersect(pruned, inherited(spoke, epoch)),
      ...heirs.map(({ seq }) => upTo(seq - 1)),
    );
    const absent = subtract(upTo(head_seq), accounted);
    const unseen = superseded || abandoned ? 0 : countOf(subtract(absent, pruned));
    const before = all.get(spoke) ?? { unseen: 0, lost: 0 };
    if (absent.length > 0)
      all.set(spoke, { unseen: before.unseen + unseen, lost: before.lost + countOf(absent) - unseen });
  }
  return all;
}
