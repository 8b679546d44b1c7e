import { type Kysely, sql } from "kysely";
import { z } from "zod";
import { type BundleFormat, newBundleId } from "../../protocol/bundle/layout.js";
import type { BundleFile } from "../../protocol/bundle/manifest.js";
import type { Slice } from "../../protocol/pack.js";
import { countOf, type Range, type Ranges, ranges, rangesOf, subtract, union } from "../../protocol/ranges.js";
import { type Holdings, type Receipt, uploadId } from "../../protocol/receipt.js";
import type { Delivery } from "../../src/delivery/delivery.js";
import { Fact } from "../../src/delivery/fact.js";
import type { DeliveryTables, OutboxRow, OutboxState } from "../../src/delivery/schema.js";
import { inChunks, type State } from "../../src/platform/state/state.js";
import type { BundleState, BundleTables } from "./schema.js";

/** One pack of a bundle. Arc's form has no packs, and counts as one whose file is its list of entries. */
export interface Pack {
  file: BundleFile;
  /** The artifacts that it holds whole, and the parts of others. */
  whole: Ranges;
  slices: Slice[];
  /** Its ledger entries. */
  entries: Ranges;
  /** Of artifacts alone. */
  bytes: number;
}

/** Byte offsets by artifact. */
export type Offsets = Record<number, Ranges>;

export interface Bundle extends Omit<BundleTables["bundles"], "before" | "packs"> {
  before: (Holdings & { staged: Offsets }) | null;
  packs: Pack[];
}

/** What acks have said that the hub has of artifacts that span drives. */
const stagedFact = new Fact("drive_staged", z.record(z.string(), ranges));
const keptClosed = 1000;
const unsettled: OutboxState[] = ["pending", "in_flight", "exported"];

type Db = Kysely<BundleTables & DeliveryTables>;
const on = (db: State): Db => db.withTables<BundleTables & DeliveryTables>();

const parse = (row: BundleTables["bundles"]): Bundle => ({
  ...row,
  before: JSON.parse(row.before ?? "null"),
  packs: JSON.parse(row.packs),
});

export function artifactsIn(packs: Pack[]): Ranges {
  return union(...packs.map(({ whole, slices }) => [...whole, ...rangesOf(slices.map(({ seq }) => seq))]));
}

export function entriesIn(packs: Pack[]): Ranges {
  return union(...packs.map(({ entries }) => entries));
}

export function slicedIn(packs: Pack[], start: Offsets = {}): Offsets {
  const offsets = { ...start };
  for (const { seq, offset, length } of packs.flatMap(({ slices }) => slices)) {
    offsets[seq] = union(offsets[seq] ?? [], [[offset, offset + length - 1]]);
  }
  return offsets;
}

/** The spoke's bundles, and the one place where they move artifacts to `exported` and back. */
export class Bundles {
  readonly #db: Db;

  constructor(private readonly delivery: Delivery) {
    this.#db = on(delivery.node.db);
  }

  async get(id: string | undefined): Promise<Bundle | undefined> {
    const row = id && (await this.#db.selectFrom("bundles").selectAll().where("id", "=", id).executeTakeFirst());
    return row ? parse(row) : undefined;
  }

  /** Oldest first. */
  async inStates(states: BundleState[], db = this.#db): Promise<Bundle[]> {
    return (await db.selectFrom("bundles").selectAll().where("state", "in", states).orderBy("number").execute()).map(
      parse,
    );
  }

  async newest(): Promise<Bundle | undefined> {
    const row = await this.#db.selectFrom("bundles").selectAll().orderBy("number", "desc").limit(1).executeTakeFirst();
    return row && parse(row);
  }

  async sealKeys(): Promise<string[]> {
    return (await this.#db.selectFrom("bundles").select("key").execute()).flatMap(({ key }) => key ?? []);
  }

  /** Bytes of spanning artifacts that the hub has or that are on their way. */
  async carried(): Promise<Offsets> {
    const packs = (await this.inStates(["exported"])).flatMap((bundle) => bundle.packs);
    return slicedIn(packs, await stagedFact.read(this.delivery.node.db));
  }

  async begin(format: BundleFormat): Promise<Bundle> {
    const { node, identity, ledger, receipts } = this.delivery;
    const { clock, random } = node.system;
    const row = {
      id: newBundleId(clock.now(), random(10)),
      number: ((await this.newest())?.number ?? 0) + 1,
      ...{ format, state: "writing" as const, epoch: ledger.epoch, created_at: clock.now(), artifacts: 0, bytes: 0 },
      hub_key: identity.hub.publicKey,
      key: format === "sealed" ? random(32).toString("hex") : null,
      before: JSON.stringify({ ...receipts.known, staged: (await stagedFact.read(node.db)) ?? {} }),
      packs: "[]",
    };
    await this.#db.insertInto("bundles").values(row).execute();
    const closed = this.#db.deleteFrom("bundles").where("state", "in", ["answered", "reverted"]);
    await closed.where("number", "<=", row.number - keptClosed).execute();
    return parse(row);
  }

  /** Notes how far a bundle has come, so that an interrupted export can continue. */
  async save(bundle: Bundle): Promise<void> {
    bundle.artifacts = countOf(artifactsIn(bundle.packs));
    bundle.bytes = bundle.packs.reduce((sum, { bytes }) => sum + bytes, 0);
    const { id, artifacts, bytes, created_at, packs } = bundle;
    const values = { artifacts, bytes, created_at, packs: JSON.stringify(packs) };
    await this.#db.updateTable("bundles").set(values).where("id", "=", id).execute();
  }

  async forget({ id }: Bundle): Promise<void> {
    await this.#db.deleteFrom("bundles").where("id", "=", id).execute();
  }

  /** For a bundle that is whole on the drive. */
  async markExported(bundle: Bundle): Promise<void> {
    await this.delivery.node.db.transaction().execute(async (state) => {
      const trx = on(state);
      await trx.updateTable("bundles").set({ state: "exported" }).where("id", "=", bundle.id).execute();
      await this.#assign(trx, union(...bundle.packs.map(({ whole }) => whole)), bundle.id);
      await this.#reviewSpanning(state, bundle);
    });
  }

  /**
   * Stops waiting for a bundle, and queues again what it carried that is still unsettled. Returns how many that is.
   * `receipt` is its ack's.
   */
  async close(bundle: Bundle, state: "answered" | "reverted", receipt?: Receipt): Promise<number> {
    const freed = await this.delivery.node.db.transaction().execute(async (db) => {
      const trx = on(db);
      const values = { state, ...(receipt && { before: null }) };
      await trx.updateTable("bundles").set(values).where("id", "=", bundle.id).execute();
      if (receipt && bundle.before) await this.#noteStaged(db, bundle, receipt);
      const spanning = await this.#reviewSpanning(db, bundle);
      const carried = trx.updateTable("outbox").where("state", "in", unsettled).where("bundle_id", "=", bundle.id);
      return spanning + Number((await carried.set(this.#carriedBy(null)).executeTakeFirst()).numUpdatedRows);
    });
    if (freed > 0) this.delivery.outbox.events.emit("work");
    return freed;
  }

  /** Closes the bundles whose cargo other receipts have settled, and those that have waited for too long. */
  async review(patienceMs: number): Promise<void> {
    const { node, receipts } = this.delivery;
    for (const bundle of await this.inStates(["writing", "exported"])) {
      const { settled, entries } = receipts.known;
      const open = [...subtract(artifactsIn(bundle.packs), settled), ...subtract(entriesIn(bundle.packs), entries)];
      if (bundle.state === "exported" && bundle.packs.length > 0 && open.length === 0)
        await this.close(bundle, "answered");
      // A clock that has jumped back would otherwise hold the artifacts for as long as it jumped.
      else if (patienceMs > 0 && Math.abs(node.system.clock.now() - bundle.created_at) >= patienceMs) {
        const artifacts = await this.close(bundle, "reverted");
        node.log.warn({ bundle: bundle.id, artifacts }, "a bundle was never answered; its artifacts are offered again");
      }
    }
  }

  /** The outbox's rows in these ranges, in rising order. */
  async *rows(seqs: Ranges): AsyncGenerator<OutboxRow> {
    const rising = this.#db.selectFrom("outbox").selectAll().orderBy("seq");
    for (const some of inChunks(seqs, 200)) {
      yield* await rising
        .where((row) => row.or(some.map(([first, last]) => row.between("seq", first, last))))
        .execute();
    }
  }

  /** An artifact in flight stays so: the link puts it back by its `bundle_id`. */
  #carriedBy(bundle_id: string | null) {
    const state = sql<OutboxState>`case when state = 'in_flight' then state else ${bundle_id ? "exported" : "pending"} end`;
    return { state, bundle_id, exported_at: bundle_id ? this.delivery.node.system.clock.now() : null };
  }

  async #assign(trx: Db, seqs: Ranges, id: string | null): Promise<void> {
    const query = trx.updateTable("outbox").set(this.#carriedBy(id)).where("state", "in", unsettled);
    for (const some of inChunks(seqs, 200)) {
      await query.where((row) => row.or(some.map(([first, last]) => row.between("seq", first, last)))).execute();
    }
  }

  #unsettled(trx: Db, seq: number): Promise<OutboxRow | undefined> {
    return trx
      .selectFrom("outbox")
      .selectAll()
      .where("seq", "=", seq)
      .where("state", "in", unsettled)
      .executeTakeFirst();
  }

  /** An artifact in slices is exported while every byte is on the hub or on a drive. Returns how many no longer are. */
  async #reviewSpanning(db: State, bundle: Bundle): Promise<number> {
    const seqs = Object.keys(slicedIn(bundle.packs)).map(Number);
    if (seqs.length === 0) return 0;
    const open = await this.inStates(["exported"], on(db));
    const carried = slicedIn(
      open.flatMap(({ packs }) => packs),
      await stagedFact.read(db),
    );
    let freed = 0;
    for (const seq of seqs) {
      const row = await this.#unsettled(on(db), seq);
      const last = open.findLast(({ packs }) => packs.some(({ slices }) => slices.some((slice) => slice.seq === seq)));
      const isCovered = row && last && countOf(carried[seq] ?? []) === row.size;
      await this.#assign(on(db), [[seq, seq] satisfies Range], isCovered ? last.id : null);
      if (row && !isCovered) freed++;
    }
    return freed;
  }

  /** An ack can only deny what was known when its bundle left, or was in it: later acks may have overtaken it. */
  async #noteStaged(db: State, { before, packs }: Bundle, receipt: Receipt): Promise<void> {
    const known = (await stagedFact.read(db)) ?? {};
    const deniable = slicedIn(packs, before?.staged);
    const staged: Offsets = {};
    for (const seq of Object.keys({ ...known, ...deniable }).map(Number)) {
      const row = await this.#unsettled(on(db), seq);
      if (row)
        staged[seq] = union(subtract(known[seq] ?? [], deniable[seq] ?? []), receipt.staged[uploadId(row)] ?? []);
    }
    await stagedFact.write(db, staged);
  }
}
