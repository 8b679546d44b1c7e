import { Fault } from "../../protocol/fault.js";
import { tableOf } from "../../protocol/names.js";
import { uploadId } from "../../protocol/receipt.js";
import type { BaseNode } from "../../src/node/module.js";
import { insertRows, type State } from "../../src/state/state.js";
import { Mutex } from "../../src/system/mutex.js";
import { fitsChain, holdingsOf } from "../ledger/epochs.js";
import { type Identity, type LedgerNews, recordLedger, reviewGaps } from "../ledger/record.js";
import type { HubDb, HubTables } from "../schema.js";
import type { Content, Store } from "../store/store.js";
import { Copies } from "./copies.js";

/** An artifact whose bytes have been checked against its hash. */
export interface Arrival extends Identity {
  size: number;
  content: Content;
  /** The ledger entry that declares it. */
  seq?: number;
}

export interface Delivery {
  spoke: string;
  /** How it came: `link`, `arc`, `local` or `bundle:<ID>`. */
  route: string;
  arrivals: Arrival[];
  ledger?: LedgerNews;
  /** Fails the whole delivery if the store refuses one arrival. */
  allOrNothing?: boolean;
  /** More writes for the same transaction. */
  alongside?(trx: State): Promise<void>;
}

export type Outcome =
  | { outcome: "committed" | "already_present" }
  | { outcome: "conflict"; their_sha256: string }
  | { outcome: "refused"; fault: Fault };

export const forkCode = "ledger_fork";

/** The one way into the hub: durable bytes, then one transaction. A receipt may be given once `commit` returns. */
export class Committer {
  readonly #mutex = new Mutex();
  readonly #db: HubDb;

  constructor(
    private readonly node: BaseNode,
    private readonly store: Store,
  ) {
    this.#db = node.db.withTables<HubTables>();
  }

  /** Returns an outcome for each arrival, and uses up their content. */
  async commit(delivery: Delivery): Promise<Outcome[]> {
    try {
      return await this.#mutex.run(() => this.#commit(delivery));
    } finally {
      for (const { content } of delivery.arrivals)
        if ("file" in content) await this.node.system.disk.remove(content.file);
    }
  }

  /** Settles a path's conflict: this copy goes into the tables, and the others stay on disk outside them. */
  resolveConflict(spoke: string, path: string, sha256: string, alongside?: Delivery["alongside"]): Promise<void> {
    return this.#mutex.run(async () => {
      await this.node.db.transaction().execute(async (state) => {
        const trx = state.withTables<HubTables>();
        const rows = await trx
          .selectFrom("artifacts")
          .selectAll()
          .where("spoke_id", "=", spoke)
          .where("path", "=", path)
          .execute();
        const chosen = rows.find((row) => row.sha256 === sha256);
        if (!chosen || rows.length < 2) {
          const message = `${spoke} has no conflict on ${path} with a copy ${sha256}.`;
          throw new Fault("not_found", "unknown_conflict", message, "See `hubward conflicts list`.");
        }
        const onPath = trx.updateTable("artifacts").where("spoke_id", "=", spoke).where("path", "=", path);
        await onPath.set({ state: "superseded" }).execute();
        await onPath.where("id", "=", chosen.id).set({ state: "held" }).execute();
        await addHoldings(trx, spoke, 0, chosen.size - (rows.find((row) => row.state === "held")?.size ?? 0));
        await reviewGaps(trx, spoke, [path], (await Copies.of(trx, spoke, [path])).stateOf);
        await alongside?.(state);
      });
      this.node.events.emit("artifacts", { spoke, paths: [path] });
    });
  }

  async #commit({ spoke, route, arrivals, ledger, allOrNothing, alongside }: Delivery): Promise<Outcome[]> {
    if (ledger) await this.#refuseFork(spoke, ledger);
    const declared = (ledger?.segments ?? []).flatMap((segment) =>
      segment.entries.flatMap(({ entry }) => (entry && "path" in entry ? [entry.path] : [])),
    );
    const copies = await Copies.of(this.#db, spoke, [...arrivals.map(({ path }) => path), ...declared]);

    const fresh = new Map<Arrival, { state: "held" | "conflict"; location: string; content: Content }>();
    for (const arrival of arrivals) {
      if (copies.stateOf(arrival)) continue;
      const { path, sha256, content } = arrival;
      const state = copies.ownerOf(path) ? "conflict" : "held";
      const location = state === "held" ? `data/${spoke}/${path}` : `conflicts/${spoke}/${uploadId(arrival)}`;
      fresh.set(arrival, { state, location, content });
      copies.add({ path, sha256, state });
    }
    const faults = await this.store.publish([...fresh.values()]);
    if (allOrNothing && faults.some(Boolean)) throw faults.find(Boolean);
    const refusals = new Map<string, Fault>();
    for (const [index, { path }] of [...fresh.keys()].entries()) if (faults[index]) refusals.set(path, faults[index]);
    for (const arrival of fresh.keys()) {
      if (!refusals.has(arrival.path)) continue;
      fresh.delete(arrival);
      copies.delete(arrival);
    }

    const [received_at, epoch] = [this.node.system.clock.now(), ledger?.epoch ?? null];
    const rows = [...fresh].map(([{ path, sha256, size, seq = null }, { state, location }]) => ({
      spoke_id: spoke,
      path,
      sha256,
      size,
      table_name: tableOf(path),
      state,
      location,
      route,
      received_at,
      epoch,
      seq,
    }));
    const held = rows.filter(({ state }) => state === "held");
    await this.node.db.transaction().execute(async (state) => {
      const trx = state.withTables<HubTables>();
      await insertRows<HubTables, "artifacts">(trx, "artifacts", rows);
      const bytes = held.reduce((sum, { size }) => sum + size, 0);
      if (held.length > 0) await addHoldings(trx, spoke, held.length, bytes);
      const paths = rows.map(({ path }) => path);
      await reviewGaps(trx, spoke, paths, copies.stateOf);
      if (ledger) await recordLedger(trx, spoke, ledger, copies.stateOf);
      await alongside?.(state);
    });
    if (held.length > 0) this.node.events.emit("artifacts", { spoke, paths: held.map(({ path }) => path) });

    return arrivals.map((arrival): Outcome => {
      const fault = refusals.get(arrival.path);
      if (fault) return { outcome: "refused", fault };
      if (copies.stateOf(arrival) === "conflict") {
        return { outcome: "conflict", their_sha256: copies.ownerOf(arrival.path) ?? "" };
      }
      return { outcome: fresh.has(arrival) ? "committed" : "already_present" };
    });
  }

  async #refuseFork(spoke: string, { epoch, segments }: LedgerNews): Promise<void> {
    if (segments.length === 0) return;
    const { entries } = await holdingsOf(this.#db, { spoke, epoch });
    for (const segment of segments) {
      if (await fitsChain(this.#db, entries, segment)) continue;
      const message = `Entries ${segment.first} to ${segment.last} of ${spoke} contradict those that the hub has.`;
      this.node.log.warn({ spoke, epoch }, "a ledger has forked: the spoke was cloned or rolled back");
      throw new Fault("conflict", forkCode, message, "The spoke goes on in a new epoch once it sees the receipt.");
    }
  }
}

async function addHoldings(trx: HubDb, spoke: string, artifacts: number, bytes: number): Promise<void> {
  await trx
    .insertInto("holdings")
    .values({ spoke_id: spoke, artifacts, bytes })
    .onConflict((conflict) =>
      conflict.column("spoke_id").doUpdateSet((row) => ({
        artifacts: row("holdings.artifacts", "+", artifacts),
        bytes: row("holdings.bytes", "+", bytes),
      })),
    )
    .execute();
}
