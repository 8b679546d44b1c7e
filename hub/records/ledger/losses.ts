import { includes, type Ranges } from "../../../protocol/ranges.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";

export const prunedReason = "The hub does not have it, and the spoke no longer keeps it.";

/** Lists as lost the missing artifacts that these entries declare. One that arrives after all still clears its gap. */
export async function writeOff(trx: Db, spoke: string, epochs: string[], seqs: Ranges, reason: string): Promise<void> {
  if (seqs.length === 0) return;
  for (const epoch of epochs) {
    const key = { spoke_id: spoke, epoch, state: "missing" as const };
    const missing = recordTables(trx)
      .selectFrom("gaps")
      .select("seq")
      .where((row) => row.and(key));
    const lost = (await missing.where("seq", "<=", seqs.at(-1)?.[1] ?? 0).execute()).map(({ seq }) => seq);
    const update = recordTables(trx)
      .updateTable("gaps")
      .set({ state: "lost", reason })
      .where((row) => row.and(key));
    for (const some of inChunks(lost.filter((seq) => includes(seqs, seq))))
      await update.where("seq", "in", some).execute();
  }
}

/** An artifact that an ended epoch and a live one both declare is missing or lost as the live one says. */
export async function alignTwins(trx: Db, spoke: string): Promise<void> {
  const epochs = recordTables(trx).selectFrom("epochs").select("epoch").where("spoke_id", "=", spoke);
  const rows = await epochs.where((row) => row.or({ superseded: 1, abandoned: 1 })).execute();
  const ended = rows.map(({ epoch }) => epoch);
  if (ended.length === 0) return;
  const differing = await recordTables(trx)
    .selectFrom("gaps as old")
    .innerJoin("gaps as live", (join) =>
      join
        .onRef("live.spoke_id", "=", "old.spoke_id")
        .onRef("live.path", "=", "old.path")
        .onRef("live.sha256", "=", "old.sha256")
        .onRef("live.state", "!=", "old.state"),
    )
    .select(["old.epoch", "old.seq", "live.state", "live.reason"])
    .where("old.spoke_id", "=", spoke)
    .where("old.epoch", "in", ended)
    .where("live.epoch", "not in", ended)
    .execute();
  for (const { epoch, seq, ...verdict } of differing) {
    await recordTables(trx)
      .updateTable("gaps")
      .set(verdict)
      .where((row) => row.and({ spoke_id: spoke, epoch, seq }))
      .execute();
  }
}

/** Gives up on a spoke's device, in one epoch or in all: whatever it declared and never delivered is lost. */
export async function abandonLedgers(trx: Db, spoke: string, epoch?: string): Promise<void> {
  const key = { spoke_id: spoke, epoch };
  await recordTables(trx)
    .updateTable("epochs")
    .set({ abandoned: 1 })
    .where((row) => row.and(key))
    .execute();
  const missing = recordTables(trx)
    .updateTable("gaps")
    .where((row) => row.and({ ...key, state: "missing" }));
  await missing.set({ state: "lost", reason: "its device was replaced" }).execute();
}
