import { Fault } from "../../../protocol/fault.js";
import type { State } from "../../../src/platform/state/state.js";
import type { SpokeNode } from "../../node.js";
import type { Book } from "../book.js";
import type { Given } from "../kind.js";
import type { Errand, Settlement } from "./errand.js";

/** Does errands in the background, one at a time under each name. */
export class ErrandRunner {
  readonly #underWay = new Map<string, Promise<void>>();
  readonly #closing = new AbortController();

  constructor(
    private readonly node: SpokeNode,
    private readonly book: Book,
    private readonly onSettled: () => void,
  ) {}

  isDoing(name: string): boolean {
    return this.#underWay.has(name);
  }

  start(errand: Errand, order: Given, file: (name: string) => string): void {
    const { signal } = this.#closing;
    if (this.isDoing(order.name) || signal.aborted) return;
    const settle = (settlement: Settlement, trx?: State): Promise<void> => this.settle(order, settlement, trx);
    const work = async (): Promise<void> => {
      try {
        await errand.perform(order, { file, settle, signal });
      } catch (error) {
        if (!(error instanceof Fault) || error.retryable || signal.aborted) throw error;
        await settle({ outcome: "refused", detail: error.message });
      }
    };
    const done = work()
      .catch((err: unknown) => this.node.log.warn({ err, name: order.name }, "cannot carry out an order yet"))
      .then(async () => {
        const now = await this.book.find(order.name).catch(() => undefined);
        this.#underWay.delete(order.name);
        if (!now?.pending || now.last.serial !== order.serial) this.onSettled();
      });
    this.#underWay.set(order.name, done);
  }

  async settle(order: Given, { outcome, detail, result }: Settlement, trx?: State): Promise<void> {
    const write = async (db: State): Promise<void> => {
      const now = await this.book.find(order.name, db);
      const isLatest = now?.last.serial === order.serial;
      if (isLatest && !now.pending) return;
      const error = outcome === "applied" ? undefined : (detail ?? outcome);
      // The serial alone keeps it from being done again.
      if (isLatest) await this.book.put(db, { last: { ...order, text: undefined, files: undefined }, error });
      const refusal = { outcome: "refused", error, reverted: outcome === "reverted" || undefined } as const;
      await this.book.report(db, order, { ...(outcome === "applied" ? { outcome, detail } : refusal), result });
    };
    await (trx ? write(trx) : this.node.db.transaction().execute(write));
    this.node.outbox.events.emit("work");
  }

  async idle(): Promise<void> {
    while (this.#underWay.size > 0) await Promise.all(this.#underWay.values());
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.idle();
  }
}
