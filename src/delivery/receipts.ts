import { z } from "zod";
import type { Ranges } from "../../protocol/ranges.js";
import { includes, intersect, type Range, ranges, subtract, union } from "../../protocol/ranges.js";
import type { Holdings, Receipt } from "../../protocol/receipt.js";
import { mostConflicts } from "../../protocol/receipt.js";
import type { BaseNode } from "../platform/module.js";
import type { State } from "../platform/state/state.js";
import { Mutex } from "../platform/system/mutex.js";
import { Fact } from "./fact.js";
import type { Ledger } from "./ledger.js";
import type { Outbox } from "./outbox.js";
import type { DeliveryTables } from "./schema.js";

export const holdings = z.object({ entries: ranges, settled: ranges });
export const knownFact = new Fact("hub_holdings", holdings);

export interface Applied {
  synced: number;
  /** Artifacts that the hub once gave a receipt for and has lost, which are queued again. */
  reopened: number;
  /** The receipt is of a chain that this node has left, or has left just now because of it. It proves nothing. */
  forked: boolean;
}

/** What the hub is known to hold, and the one place where a receipt changes the outbox. */
export class Receipts {
  readonly #mutex = new Mutex();

  private constructor(
    private readonly node: BaseNode,
    private readonly ledger: Ledger,
    private readonly outbox: Outbox,
    /** Replaced, never changed, so a reference to it is a snapshot. */
    public known: Holdings,
  ) {}

  static async open(node: BaseNode, ledger: Ledger, outbox: Outbox): Promise<Receipts> {
    return new Receipts(node, ledger, outbox, (await knownFact.read(node.db)) ?? { entries: [], settled: [] });
  }

  /**
   * Applies a receipt whose signature and addressee have been checked. `before` is what was known when the request
   * or bundle left: only that can have gone missing, since later news may have overtaken this receipt.
   */
  apply(receipt: Receipt, before: Holdings): Promise<Applied> {
    return this.#mutex.run(async () => {
      if (receipt.epoch !== this.ledger.epoch) return { synced: 0, reopened: 0, forked: true };
      if (!(await this.#isOurChain(receipt))) return this.#fork();
      const entries = union(receipt.entries.map(([first, last]): Range => [first, last]));
      const settled = intersect(receipt.settled, entries);
      const lostEntries = subtract(intersect(before.entries, receipt.scope), entries);
      // Without an entry the hub cannot say whether it has the artifact. It can once the entry is sent again.
      const lostArtifacts = subtract(intersect(before.settled, entries), settled);
      const known = {
        entries: union(subtract(this.known.entries, lostEntries), entries),
        settled: union(subtract(this.known.settled, lostArtifacts), settled),
      };
      const applied = await this.node.db.transaction().execute(async (trx) => {
        for (const { seq, their_sha256 } of receipt.conflicts) await this.outbox.conflict(trx, seq, their_sha256);
        await knownFact.write(trx, known);
        const synced = await this.outbox.markSynced(trx, subtract(settled, this.known.settled));
        const reopened =
          (await this.outbox.reopen(trx, lostArtifacts)) + (await this.#reopenConflicts(trx, receipt, entries));
        return { synced, reopened, forked: false };
      });
      this.known = known;
      if (applied.reopened > 0) this.node.log.warn(applied, "the hub has lost artifacts; they will be sent again");
      if (applied.reopened > 0 || lostEntries.length > 0) this.outbox.events.emit("work");
      return applied;
    });
  }

  /** Queues again the artifacts in conflict of which the hub has the entry and no longer a copy. */
  async #reopenConflicts(trx: State, { conflicts }: Receipt, entries: Ranges): Promise<number> {
    if (conflicts.length >= mostConflicts) return 0;
    const named = new Set(conflicts.map(({ seq }) => seq));
    const failed = trx.withTables<DeliveryTables>().selectFrom("outbox").selectAll().where("state", "=", "failed");
    const rows = await failed.where("their_sha256", "is not", null).execute();
    return this.outbox.requeue(
      trx,
      rows.filter(({ seq }) => includes(entries, seq) && !named.has(seq)),
    );
  }

  async #isOurChain({ fork, entries }: Receipt): Promise<boolean> {
    for (const [, last, hash] of entries) {
      if (!includes(this.ledger.pruned, last) && (await this.ledger.hashAt(this.node.db, last)) !== hash) return false;
    }
    return !fork;
  }

  async #fork(): Promise<Applied> {
    this.node.log.warn(
      "the hub has entries that this spoke did not write (a clone, or a restored image); starting a new epoch",
    );
    const known = { entries: [], settled: this.known.settled };
    await this.ledger.fork(this.known.entries.at(-1)?.[1] ?? 0, (trx) => knownFact.write(trx, known));
    this.known = known;
    this.outbox.events.emit("work");
    return { synced: 0, reopened: 0, forked: true };
  }
}
