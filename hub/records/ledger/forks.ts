import type { Entry } from "../../../protocol/ledger.js";
import { everything } from "../../../protocol/ranges.js";
import { isoTime } from "../../../src/platform/text/format.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import type { EpochName } from "./epochs.js";
import { alignTwins, writeOff } from "./losses.js";
import type { Reread } from "./rereads.js";

/** A break in a spoke's history that nobody has dismissed yet. */
export interface Fork {
  spoke_id: string;
  /**
   * `clone`: both sides have been heard from since. `rollback`: only the new one has, as after a restored image.
   * `rebuilt`: the spoke lost its state. `unanswered`: the spoke has yet to learn of it. `twin`: a clone got
   * its own identity, and both copies delivered the backlog that they shared.
   */
  kind: "clone" | "rollback" | "rebuilt" | "unanswered" | "twin";
  parent: string;
  epoch?: string;
  seen_at?: string;
  /** Source ranges that were read on both sides, so that their rows may be in the tables twice. */
  rereads: Reread[];
  /** Artifacts that are held under the old identity too. */
  twins: number;
}

export const forkAdvice: Record<Fork["kind"], string> = {
  clone:
    "Two devices share this identity. Run `hubward spokes add NEW` here, and `hubward init spoke --join CODE --keep-data` on one of them.",
  rollback: "The device was put back to an older image, or was cloned and the other copy is silent.",
  rebuilt: "The device lost its state database, and has declared its files anew.",
  twin: "Files from before the split are in the tables under both IDs. `hubward retract` hides one copy.",
  unanswered: "A delivery contradicted the ledger. The device goes on in a new epoch once it has the hub's answer.",
};

/** Oldest first. */
export async function listForks(db: Db, spoke?: string): Promise<Fork[]> {
  let query = recordTables(db)
    .selectFrom("forks")
    .leftJoin("epochs", (join) =>
      join.onRef("epochs.spoke_id", "=", "forks.spoke_id").onRef("epochs.epoch", "=", "forks.parent"),
    )
    .selectAll("forks")
    .select("epochs.superseded")
    .where("dismissed", "=", 0)
    .where((row) => row("cause", "!=", "joined").or("twins", ">", 0));
  if (spoke !== undefined) query = query.where("forks.spoke_id", "=", spoke);
  return (await query.orderBy("seen_at").execute()).map(({ spoke_id, parent, epoch, cause, superseded, ...row }) => {
    const kinds = { diverged: superseded === 0 ? "clone" : "rollback", rebuilt: "rebuilt", joined: "twin" } as const;
    return {
      ...{ spoke_id, parent, epoch: epoch || undefined, seen_at: isoTime(row.seen_at) },
      kind: epoch === "" ? "unanswered" : kinds[cause],
      twins: row.twins,
      rereads: JSON.parse(row.rereads),
    };
  });
}

/** Notes a delivery that contradicts an epoch. By drive, the new epoch may take weeks to show up. */
export async function noteContradiction(db: Db, { spoke, epoch }: EpochName, now: number): Promise<void> {
  const known = recordTables(db)
    .selectFrom("forks")
    .select("seq")
    .where("spoke_id", "=", spoke)
    .where("parent", "=", epoch);
  if (await known.executeTakeFirst()) return;
  await recordTables(db)
    .insertInto("forks")
    .values({ spoke_id: spoke, parent: epoch, epoch: "", cause: "diverged", seq: 0, shared: 0, seen_at: now })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Acts on a `fork` entry once, although every later epoch repeats it. */
export async function recordFork(
  trx: Db,
  name: EpochName,
  seq: number,
  { parent, epoch = name.epoch, cause = "diverged", shared = 0 }: Extract<Entry, { kind: "fork" }>,
  now: number,
): Promise<void> {
  const { spoke } = name;
  const isNew = await recordTables(trx)
    .insertInto("forks")
    .values({ spoke_id: spoke, parent, epoch, cause, seq, shared, seen_at: now })
    .onConflict((conflict) => conflict.doNothing())
    .returning("seq")
    .executeTakeFirst();
  if (!isNew) return;
  await recordTables(trx)
    .deleteFrom("forks")
    .where("spoke_id", "=", spoke)
    .where("parent", "=", parent)
    .where("epoch", "=", "")
    .execute();
  const left = recordTables(trx).updateTable("epochs").where("spoke_id", "=", spoke).where("epoch", "=", parent);
  if (cause === "diverged") await left.set({ superseded: 1 }).execute();
  if (cause !== "rebuilt") return;
  await left.set({ abandoned: 1 }).execute();
  await writeOff(trx, spoke, [parent], everything, "The spoke lost its state, and has not declared the file again.");
}

/** Either copy may deliver the shared backlog first, and by drive months later, so this is counted again and again. */
export async function countTwins(db: Db): Promise<void> {
  const joined = await recordTables(db)
    .selectFrom("forks")
    .innerJoin("epochs as old", (join) =>
      join.onRef("old.epoch", "=", "parent").onRef("old.spoke_id", "!=", "forks.spoke_id"),
    )
    .select(["forks.spoke_id", "forks.epoch", "parent", "seq", "old.spoke_id as former"])
    .where("cause", "=", "joined")
    .where("dismissed", "=", 0)
    .execute();
  for (const { seq, former, ...key } of joined) {
    const { twins } = await recordTables(db)
      .selectFrom("artifacts as own")
      .innerJoin("artifacts as twin", (join) =>
        join
          .on("twin.spoke_id", "=", former)
          .onRef("twin.path_key", "=", "own.path_key")
          .onRef("twin.path", "=", "own.path")
          .onRef("twin.sha256", "=", "own.sha256"),
      )
      .select(({ fn }) => fn.countAll<number>().as("twins"))
      .where("own.spoke_id", "=", key.spoke_id)
      // Writes that were buffered at the split become the same table file on both, but only afterwards.
      .where((row) => row.or([row("own.seq", "<", seq), row("own.table_name", "is not", null)]))
      .executeTakeFirstOrThrow();
    await recordTables(db)
      .updateTable("forks")
      .set({ twins })
      .where((row) => row.and(key))
      .where("twins", "!=", twins)
      .execute();
  }
}

/**
 * Closes a spoke's forks, and returns how many. The epoch that grew last goes on, and what only the others declared
 * is listed as lost. If one of those is still alive, its deliveries are taken all the same.
 */
export async function dismissForks(db: Db, spoke: string): Promise<number> {
  return recordTables(db)
    .transaction()
    .execute(async (trx) => {
      const open = recordTables(trx).updateTable("forks").where("spoke_id", "=", spoke).where("dismissed", "=", 0);
      const { length } = await open.set({ dismissed: 1 }).returning("epoch").execute();
      if (length === 0) return 0;
      const all = recordTables(trx)
        .selectFrom("epochs")
        .select("epoch")
        .where("spoke_id", "=", spoke)
        .where("abandoned", "=", 0);
      const [, ...others] = await all.orderBy("superseded").orderBy("grew_at", "desc").execute();
      const left = others.map(({ epoch }) => epoch);
      if (left.length === 0) return length;
      await recordTables(trx)
        .updateTable("epochs")
        .set({ superseded: 1 })
        .where("spoke_id", "=", spoke)
        .where("epoch", "in", left)
        .execute();
      await writeOff(trx, spoke, left, everything, "Only a copy of the spoke that is gone had it.");
      await alignTwins(trx, spoke);
      return length;
    });
}
