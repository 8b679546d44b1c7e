import type { Ranges } from "../../protocol/ranges.js";
import { includes, rangesOf, subtract, union } from "../../protocol/ranges.js";
import { knownFact } from "../../src/delivery/receipts.js";
import type { DeliveryTables } from "../../src/delivery/schema.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { SpokeLedger } from "../ledger.js";

/**
 * After `init spoke --keep-data`: what is undelivered goes on under the new identity. What the hub has under the old
 * one is pruned, or its rows would be in the tables twice.
 */
export async function takeOverBacklog(node: BaseNode, ledger: SpokeLedger): Promise<void> {
  const db = node.db.withTables<DeliveryTables>();
  const seqsOf = async (compare: "=" | "!="): Promise<Ranges> => {
    const rows = await db.selectFrom("outbox").select("seq").where("state", compare, "synced").execute();
    return rangesOf(rows.map(({ seq }) => seq));
  };
  const told = (await knownFact.read(node.db))?.entries ?? [];
  const losses = await ledger.ofKind("loss");
  const unsent = await seqsOf("!=");
  const ownLosses = rangesOf(losses.flatMap(({ seq, entry }) => (includes(unsent, entry.of) ? seq : [])));
  const oldForks = rangesOf((await ledger.ofKind("fork")).map(({ seq }) => seq));
  const without = subtract(union(told, await seqsOf("="), oldForks), union(unsent, ownLosses));
  await ledger.adopt(without, async (trx) => {
    await trx
      .withTables<DeliveryTables>()
      .updateTable("outbox")
      .set({ state: "pending", attempts: 0, bytes_sent: null, bundle_id: null, last_error: null, their_sha256: null })
      .where("state", "not in", ["synced", "skipped"])
      .execute();
    await knownFact.write(trx, { entries: [], settled: [] });
  });
}
