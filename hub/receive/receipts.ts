import { includes, intersect, type Ranges } from "../../protocol/ranges.js";
import type { Receipt } from "../../protocol/receipt.js";
import { conflictingEntries } from "../records/gaps.js";
import { entryAt } from "../records/ledger/entries.js";
import { type EpochName, holdingsOf } from "../records/ledger/epochs.js";
import type { StoreNode } from "../store/store.js";

/** What the hub durably holds of an epoch within `scope`. It is read from the state, so it follows every commit. */
export async function receiptFor(node: StoreNode, name: EpochName, answers: string, scope: Ranges): Promise<Receipt> {
  const { db } = node;
  // Staging is read first: an upload that finishes in between then shows in both, rather than in neither.
  const staged = await node.store.staging.list(name.spoke);
  const holdings = await holdingsOf(db, name);
  const entries: Receipt["entries"] = [];
  for (const [first, last] of intersect(holdings.entries, scope)) {
    const hash = (await entryAt(db, name, last))?.hash;
    if (hash) entries.push([first, last, hash]);
  }
  const [from, to] = [scope[0]?.[0] ?? 1, scope.at(-1)?.[1] ?? 0];
  const conflicts = await conflictingEntries(db, name, [from, to]);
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
