import { Fault } from "../../protocol/fault.js";
import { isErrand, type Order } from "../../protocol/orders.js";
import { version } from "../../src/platform/package.js";
import type { State } from "../../src/platform/state/state.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { SpokeNode } from "../node.js";
import { Book, type OrderState, verdictOn } from "./book.js";
import type { Errand } from "./errands/errand.js";
import { ErrandRunner } from "./errands/runner.js";
import type { Fence } from "./fence.js";
import { OrderFiles } from "./files.js";
import { type Given, type Place, type Running, refusal, type Standing } from "./kind.js";

/** A failure that may pass is no verdict, and the order is tried again. */
const isVerdict = (error: unknown): error is Fault => error instanceof Fault && !error.retryable;

/** Takes the hub's orders. Each is applied whole, with its ledger entry, or leaves the last good version in force. */
export class Orders {
  readonly book: Book;
  readonly errands: ErrandRunner;
  readonly #mutex = new Mutex();
  readonly #kinds = new Map<string, Standing | Errand>();
  readonly #files: OrderFiles;
  #isClosed = false;

  constructor(
    private readonly node: SpokeNode,
    private readonly fence: Fence,
    /** Told all that is in force, at the start and inside the transaction that records a change. */
    private readonly alongside: (trx: State, running: Running[]) => Promise<void>,
  ) {
    this.book = new Book(node);
    this.errands = new ErrandRunner(node, this.book, () => this.#nudge());
    const { downloads } = node.delivery.notices;
    this.#files = new OrderFiles(node, downloads);
    downloads.events.on("arrived", () => this.#nudge());
  }

  addErrand(errand: Errand): void {
    this.#kinds.set(errand.kind, errand);
  }

  /** Puts in force what was when the node last ran. */
  async resume(kinds: Standing[]): Promise<void> {
    for (const kind of kinds) this.#kinds.set(kind.kind, kind);
    const running = this.#inForce(await this.book.all());
    await this.node.db.transaction().execute((trx) => this.alongside(trx, running));
    await this.#enforce(running, kinds);
  }

  /** Once this returns they are in the book, and no crash loses them. */
  take(orders: Order[]): Promise<void> {
    return this.#mutex.run(async () => {
      const { epoch } = this.node.ledger;
      await this.node.db.transaction().execute(async (trx) => {
        for (const last of orders) {
          const before = await this.book.find(last.name, trx);
          if (before && last.serial < before.last.serial) {
            await this.book.report(trx, last, { outcome: "outdated", running: verdictOn(before).running });
          } else if (before?.last.serial !== last.serial) {
            await this.book.put(trx, { last, pending: true, running: before?.running, stopped: before?.stopped });
          } else if (!before.pending && !isErrand(last.kind) && (before.epoch ?? epoch) !== epoch) {
            // The answer may have been pruned before this epoch began, and the hub goes by the epoch that calls.
            await this.book.put(trx, before);
            await this.book.report(trx, last, verdictOn(before));
          }
        }
      });
      await this.#advance().catch((err: unknown) => this.node.log.warn({ err }, "cannot apply an order yet"));
      this.node.outbox.events.emit("work");
    });
  }

  /** Goes on with the orders that have no outcome. `retries` adds the refused ones, since the device may have changed. */
  advance(retries = false): Promise<void> {
    return this.#mutex.run(() => this.#advance(retries ? "" : undefined));
  }

  /** Tells the hub of each version in force that can no longer run, or can again. */
  review(): Promise<void> {
    return this.#mutex.run(async () => {
      for (const before of await this.book.all()) {
        if (before.pending || !before.running) continue;
        const kind = this.#standing(before.running);
        const stopped = this.fence.objection(kind?.needs) ?? (await kind?.whyStopped?.(before.running));
        if (stopped !== before.stopped) await this.#record({ ...before, stopped });
      }
    });
  }

  /** Puts `earlier` in force again in place of `applied`, unless a later order has. Either may be none. */
  revert(name: string, applied: Running | undefined, earlier: Running | undefined, why: string): Promise<void> {
    return this.#mutex.run(async () => {
      const now = await this.book.find(name);
      if (!now || now.pending || now.running?.serial !== applied?.serial) return;
      await this.#record({ last: now.last, running: earlier, error: why, reverted: true }, applied);
    });
  }

  /** Gives the book to `work`, and changes nothing meanwhile. */
  whileStill(work: (all: OrderState[]) => Promise<void>): Promise<void> {
    return this.#mutex.run(async () => work(await this.book.all()));
  }

  /** Returns once all that can be done now has been. */
  async idle(): Promise<void> {
    await this.#mutex.run(async () => {});
    await this.errands.idle();
    await this.#mutex.run(async () => {});
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.errands.close();
    await this.idle();
  }

  #nudge(): void {
    if (this.#isClosed) return;
    this.advance().catch((err: unknown) => this.node.log.warn({ err }, "cannot apply an order yet"));
  }

  /** Refused orders whose text has `naming` in it are tried again too. One that fails holds up no other. */
  async #advance(naming?: string): Promise<void> {
    const failures: unknown[] = [];
    const namings = naming === undefined ? [] : [naming];
    for (let hasMoved = true; hasMoved; ) {
      hasMoved = false;
      const retried = namings.splice(0);
      const all = await this.book.all();
      await this.#files.wantFor(all);
      const isDue = ({ last, pending, error, reverted }: OrderState): unknown =>
        pending || (error && !reverted && retried.some((one) => last.text?.includes(one)));
      for (const { name } of all.filter(isDue).map(({ last }) => last)) {
        // An errand may have settled meanwhile.
        const state = await this.book.find(name);
        if (!state || !isDue(state)) continue;
        const after = await this.#step(state).catch((error: unknown) => void failures.push(error));
        hasMoved ||= after !== undefined;
        // Another may have been refused only because it needs this one, which had not come yet.
        if (after && after.error === undefined) namings.push(name.replace(/^file:/, ""));
      }
    }
    if (failures.length > 0) throw failures[0];
  }

  /** Returns the name's new state, if it has one. */
  async #step(state: OrderState): Promise<OrderState | undefined> {
    const { last, running, stopped } = state;
    if (this.errands.isDoing(last.name)) return undefined;
    if (last.text === undefined) {
      if (running) await this.#standing(running)?.remove?.(running);
      return this.#record({ last }, running);
    }
    const order = { ...last, text: last.text };
    try {
      const kind = await this.#kindFor(order);
      // A refusal that came before the files did no longer holds, so they are wanted now.
      if (!state.pending && !this.#files.areHere(order)) {
        this.#files.requireRoom(order);
        const again = { last, running, stopped, pending: true };
        await this.node.db.transaction().execute((trx) => this.book.put(trx, again));
        return again;
      }
      const others = (await this.book.all()).filter((one) => one.pending && one.last.name !== last.name);
      const placesOf = (one?: Given): Place[] => (one && this.#standing(one)?.placesOf?.(one)) ?? [];
      await this.#files.gather(order, [order, running].flatMap(placesOf));
      this.#files.requireRoom(order);
      if (!this.#files.areHere(order)) return undefined;
      if (others.some((other) => kind.waitsFor?.(order, other.last))) return undefined;
      const fileOf = (name: string): string => this.#files.pathOf(order, name);
      if ("perform" in kind) return void this.errands.start(kind, order, fileOf);
      return await this.#record({ last, running: { ...order, ...(await kind.prepare(order, fileOf)) } }, running);
    } catch (error) {
      if (!isVerdict(error)) throw error;
      if (!state.pending) return undefined;
      if (!isErrand(last.kind)) return this.#record({ last, running, stopped, error: error.message });
      await this.errands.settle(order, { outcome: "refused", detail: error.message });
      return { last, error: error.message };
    }
  }

  async #kindFor(order: Given): Promise<Standing | Errand> {
    const kind = this.#kinds.get(order.kind);
    if (!kind) throw refusal(`It runs ${version}, and cannot take this order.`);
    const objection = this.fence.objection(kind.needs);
    if (objection) throw refusal(objection);
    await kind.vet?.(order);
    return kind;
  }

  #standing({ kind }: Order): Standing | undefined {
    const found = this.#kinds.get(kind);
    return found && "prepare" in found ? found : undefined;
  }

  #inForce(all: OrderState[]): Running[] {
    const running = all.flatMap((one) => one.running ?? []);
    return running.filter((one) => !this.fence.objection(this.#standing(one)?.needs));
  }

  async #enforce(running: Running[], kinds: Iterable<Standing>): Promise<void> {
    for (const one of kinds) await one.enforce?.(running.filter(({ kind }) => kind === one.kind));
  }

  /** `replaced` may be of another kind, as when a file of rules has become a pipeline. */
  async #record(after: OrderState, replaced?: Running): Promise<OrderState> {
    const { db, outbox } = this.node;
    const touched = [after.last, after.running, replaced].flatMap((one) => (one && this.#standing(one)) ?? []);
    const running = await db.transaction().execute(async (trx) => {
      const all = this.#inForce(await this.book.put(trx, after));
      await this.book.report(trx, after.last, verdictOn(after));
      await this.alongside(trx, all);
      return all;
    });
    await this.#enforce(running, new Set(touched));
    outbox.events.emit("work");
    return after;
  }
}
