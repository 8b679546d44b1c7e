import { sql } from "kysely";
import { includes, intersect, type Ranges } from "../../../protocol/ranges.js";
import type { Receipt } from "../../../protocol/receipt.js";
import { mostConflicts } from "../../../protocol/receipt.js";
import type { HubNode } from "../../node.js";
import type { HubDb } from "../schema.js";
import { type EpochName, entryAt, holdingsOf } from "./epochs.js";

/** What the hub durably holds of an epoch within `scope`. It is read from the state, so it follows every commit. */
export async function receiptFor(node: HubNode, name: EpochName, answers: string, scope: Ranges): Promise<Receipt> {
  const db = node.tables;
  // Staging is read first: an upload that finishes in between then shows in both, rather than in neither.
  const staged = await node.store.staging.list(name.spoke);
  const holdings = await holdingsOf(db, name);
  const entries: Receipt["entries"] = [];
  for (const [first, last] of intersect(holdings.entries, scope)) {
    const hash = (await entryAt(db, name, last))?.hash;
    if (hash) entries.push([first, last, hash]);
  }
  const [from, to] = [scope[0]?.[0] ?? 1, scope.at(-1)?.[1] ?? 0];
  const conflicts = await db
    .selectFrom("gaps")
    .innerJoin("artifacts", (join) =>
      join.onRef("artifacts.spoke_id", "=", "gaps.spoke_id").onRef("artifacts.path", "=", "gaps.path"),
    )
    .select(["gaps.seq", "artifacts.sha256 as their_sha256"])
    .where("gaps.spoke_id", "=", name.spoke)
    .where("gaps.epoch", "=", name.epoch)
    .where((row) => row.between("gaps.seq", from, to))
    .where("gaps.state", "=", "conflict")
    .where("artifacts.state", "=", "held")
    .limit(mostConflicts)
    .execute();
  return {
    hub: node.id,
    spoke: name.spoke,
    epoch: name.epoch,
    answers,
    time: node.system.clock.now(),
    scope,
    entries,
    settled: intersect(holdings.settled, scope),
    conflicts: conflicts.filter(({ seq }) => includes(scope, seq)),
    refused: [],
    staged,
  };
}

/** A spoke's digest does not show which copies in conflict the hub has, so the loss of one must be told unasked. */
export async function lacksConflictCopy(db: HubDb, spoke: string): Promise<boolean> {
  const damaged = db.selectFrom("artifacts").select("id").where("damage", "is not", null);
  const copies = db.selectFrom("artifacts").select("id").where("id", "in", damaged).where("state", "=", "conflict");
  return (await copies.where(sql<string>`spoke_id || ''`, "=", spoke).limit(1).executeTakeFirst()) !== undefined;
}
