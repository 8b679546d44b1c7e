import type { Ranges } from "../../../protocol/ranges.js";
import { everything, includes, rangesOf, subtract } from "../../../protocol/ranges.js";
import { uploadId } from "../../../protocol/receipt.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { Artifact } from "../artifacts.js";
import type { Db } from "../db.js";
import type { Gap } from "../gaps.js";
import { recordTables } from "../schema.js";
import { entryPages } from "./entries.js";
import { parseHoldings } from "./epochs.js";
import { alignTwins, prunedReason } from "./losses.js";
import { gapOf } from "./record.js";

const nobodyToAsk = "The hub's copy is damaged, and no spoke can be asked for it.";

/**
 * Takes back the receipts for artifacts whose copies are damaged: each becomes a gap, and its entries are no longer
 * settled. The spoke sees that in its next receipt, by link or by drive, and sends the file or a loss record.
 */
export async function reopenArtifacts(trx: Db, spoke: string, artifacts: Artifact[]): Promise<void> {
  const wanted = new Map(artifacts.map((artifact) => [uploadId(artifact), artifact]));
  const hashes = new Set(artifacts.map(({ sha256 }) => sha256));
  const undeclared = new Set(artifacts);
  const gaps: Gap[] = [];
  for (const chain of await recordTables(trx)
    .selectFrom("epochs")
    .selectAll()
    .where("spoke_id", "=", spoke)
    .execute()) {
    const key = { spoke_id: spoke, epoch: chain.epoch };
    const pruned: Ranges = JSON.parse(chain.pruned);

    const reopened = new Map<number, Gap>();
    for await (const page of entryPages(trx, { spoke, epoch: chain.epoch }, ["artifact", "loss"], everything)) {
      for (const { seq, entry } of page) {
        const artifact = hashes.has(entry.sha256) && wanted.get(uploadId(entry));
        if (!artifact) continue;
        if (entry.kind === "loss") {
          // The spoke lost its copy while the hub had one, and will not say so twice.
          const gap = reopened.get(entry.of);
          if (gap) reopened.set(entry.of, { ...gap, state: "lost", reason: entry.reason });
          continue;
        }
        const isOutOfReach = chain.abandoned || chain.superseded || artifact.route.startsWith("relay:");
        const reason = includes(pruned, seq) ? prunedReason : isOutOfReach ? nobodyToAsk : null;
        const gap = gapOf({ spoke, epoch: chain.epoch }, entry);
        reopened.set(seq, { ...gap, seq, state: reason ? "lost" : "missing", reason });
        undeclared.delete(artifact);
      }
    }
    for (const gap of reopened.values()) gaps.push(gap);
    const settled = JSON.stringify(subtract(parseHoldings(chain).settled, rangesOf([...reopened.keys()])));
    await recordTables(trx)
      .updateTable("epochs")
      .set({ settled })
      .where((row) => row.and(key))
      .execute();
  }
  // What an Arc spoke sent, or the hub made itself, has no entry. Its gap stands under no epoch.
  for (const artifact of undeclared) {
    const gap = gapOf({ spoke, epoch: "" }, { ...artifact, at: artifact.received_at });
    gaps.push({ ...gap, seq: artifact.id, state: "lost", reason: nobodyToAsk });
  }
  for (const rows of inChunks(gaps)) {
    await recordTables(trx)
      .insertInto("gaps")
      .values(rows)
      .onConflict((conflict) =>
        conflict
          .columns(["spoke_id", "epoch", "seq"])
          .doUpdateSet((row) => ({ state: row.ref("excluded.state"), reason: row.ref("excluded.reason") })),
      )
      .execute();
  }
  await alignTwins(trx, spoke);
}
