import { setImmediate } from "node:timers/promises";
import type { Kysely } from "kysely";
import { z } from "zod";
import { Fault } from "../protocol/fault.js";
import {
  type Chain,
  chainHash,
  chainStart,
  type Entry,
  epochId,
  type LedgerSegment,
  maxEntryBytes,
  signHead,
} from "../protocol/ledger.js";
import { segmentOverheadBytes } from "../protocol/pack.js";
import type { Ranges } from "../protocol/ranges.js";
import { countOf, includes, ranges, subtract, union } from "../protocol/ranges.js";
import { Fact } from "../src/delivery/fact.js";
import type { Identity } from "../src/delivery/identity.js";
import type { Ledger, StoredEntry } from "../src/delivery/ledger.js";
import type { BaseNode } from "../src/platform/module.js";
import type { Finding } from "../src/platform/service.js";
import { insertRows, type State } from "../src/platform/state/state.js";
import { Mutex } from "../src/platform/system/mutex.js";
import { notedEpoch, noteEpoch } from "./recovery/epoch-note.js";
import type { SpokeTables } from "./schema.js";

const ledgerState = z.object({ epoch: epochId, key: z.string(), pruned: ranges, rebuilt_at: z.number().optional() });
type LedgerState = z.infer<typeof ledgerState>;
const ledgerFact = new Fact("ledger", ledgerState);
type Fork = Omit<Extract<Entry, { kind: "fork" }>, "kind" | "at" | "epoch">;
const pageSize = 500;
const segmentTextBytes = 1 << 20;

const newEpoch = ({ system }: BaseNode): string => system.random(8).toString("hex");
const on = (db: State): Kysely<SpokeTables> => db.withTables<SpokeTables>();

/** The spoke's append-only record of its runs, artifacts and losses. */
export class SpokeLedger implements Ledger {
  readonly #changing = new Mutex();

  private constructor(
    private readonly node: BaseNode,
    private readonly identity: Identity,
    private state: LedgerState,
  ) {}

  /** A state that has no ledger gets one. If an earlier state had an epoch, this one starts by saying so. */
  static async open(node: BaseNode, identity: Identity): Promise<SpokeLedger> {
    const stored = await ledgerFact.read(node.db);
    const fresh = { epoch: newEpoch(node), key: identity.key.publicKey, pruned: [] };
    const ledger = new SpokeLedger(node, identity, stored ?? fresh);
    const parent = stored ? undefined : notedEpoch(node);
    if (parent) {
      const rebuilt = { rebuilt_at: node.system.clock.now() };
      await ledger.#change(rebuilt, (trx) => ledger.#signAgain(trx, { parent, cause: "rebuilt" }));
    } else await ledger.#change({}, async () => {});
    return ledger;
  }

  get epoch(): string {
    return this.state.epoch;
  }

  get pruned(): Ranges {
    return this.state.pruned;
  }

  get rebuiltAt(): number | undefined {
    return this.state.rebuilt_at;
  }

  /** False when the directory has been given another identity since the ledger was written. */
  get isOwn(): boolean {
    return this.state.key === this.identity.key.publicKey;
  }

  get chain(): Chain {
    return { spoke: this.identity.spoke, hub: this.identity.hub.id, epoch: this.epoch };
  }

  async head(db = this.node.db): Promise<number> {
    return (await this.#last(db)).seq;
  }

  async kept(): Promise<Ranges> {
    const head = await this.head();
    return subtract(head > 0 ? [[1, head]] : [], this.pruned);
  }

  async hashAt(db: State, seq: number): Promise<string | undefined> {
    if (seq === 0) return chainStart(this.chain);
    return (await on(db).selectFrom("ledger").select("hash").where("seq", "=", seq).executeTakeFirst())?.hash;
  }

  async append(trx: State, entries: Entry[]): Promise<number> {
    const last = await this.#last(trx);
    let { hash } = last;
    const rows = entries.map((entry, index) => {
      const seq = last.seq + 1 + index;
      const text = JSON.stringify(entry);
      if (Buffer.byteLength(text) > maxEntryBytes) {
        const message = `A ledger entry of kind ${entry.kind} is over ${maxEntryBytes} bytes.`;
        throw new Fault("too_large", "entry_too_large", message, "Have the run read fewer sources at a time.");
      }
      hash = chainHash(hash, seq, text);
      return { seq, text, hash };
    });
    await insertRows(on(trx), "ledger", rows);
    return last.seq + 1;
  }

  async read(wanted: Ranges, maxBytes = Number.POSITIVE_INFINITY): Promise<StoredEntry[]> {
    const entries: StoredEntry[] = [];
    const newestFirst = on(this.node.db).selectFrom("ledger").selectAll().orderBy("seq", "desc");
    let left = maxBytes;
    for (const [first, last] of subtract(wanted, this.pruned).toReversed()) {
      left -= segmentOverheadBytes;
      for (let top = last; top >= first && left > 0; top -= pageSize) {
        const page = newestFirst.where("seq", "<=", top).where("seq", ">=", Math.max(first, top - pageSize + 1));
        for (const entry of await page.execute()) {
          left -= Buffer.byteLength(entry.text) + 1;
          if (left < 0) return entries;
          entries.push(entry);
        }
      }
    }
    return entries;
  }

  /** Reads the whole ledger. */
  async ofKind<Kind extends Entry["kind"]>(
    kind: Kind,
  ): Promise<{ seq: number; entry: Extract<Entry, { kind: Kind }> }[]> {
    const all = on(this.node.db).selectFrom("ledger").select(["seq", "text"]).orderBy("seq");
    const rows = await all.where("text", "like", `{"kind":"${kind}"%`).execute();
    return rows.map(({ seq, text }) => ({ seq, entry: JSON.parse(text) }));
  }

  async sign(entries: StoredEntry[]): Promise<LedgerSegment[]> {
    const runs: { entries: StoredEntry[]; bytes: number }[] = [];
    for (const entry of entries.toSorted((a, b) => a.seq - b.seq)) {
      const run = runs.at(-1);
      if (run && run.entries.at(-1)?.seq === entry.seq - 1 && run.bytes < segmentTextBytes) {
        run.entries.push(entry);
        run.bytes += Buffer.byteLength(entry.text);
      } else runs.push({ entries: [entry], bytes: Buffer.byteLength(entry.text) });
    }
    const segments: LedgerSegment[] = [];
    for (const { entries: run } of runs) {
      const [start, end] = [run[0], run.at(-1)];
      const previous = start && (await this.hashAt(this.node.db, start.seq - 1));
      if (!start || !end || !previous) throw damagedLedger(`the entry before ${start?.seq} is missing`);
      const signature = signHead(this.identity.key, this.chain, end.seq, end.hash);
      segments.push({ ...this.chain, first: start.seq, previous, signature, texts: run.map(({ text }) => text) });
    }
    return segments;
  }

  fork(shared: number, alongside: (trx: State) => Promise<void>): Promise<void> {
    const parent = this.epoch;
    return this.#change({ epoch: newEpoch(this.node) }, async (trx) => {
      await this.#signAgain(trx, { parent, cause: "diverged", shared });
      await alongside(trx);
    });
  }

  /** Makes the ledger that of the directory's new identity, without the entries that only the old one answers for. */
  adopt(without: Ranges, alongside: (trx: State) => Promise<void>): Promise<void> {
    const [parent, pruned] = [this.epoch, union(this.pruned, without)];
    return this.#change({ epoch: newEpoch(this.node), key: this.identity.key.publicKey, pruned }, async (trx) => {
      await this.#erase(trx, pruned);
      await this.#signAgain(trx, { parent, cause: "joined" });
      if (pruned.length > 0) await this.append(trx, [{ kind: "checkpoint", at: this.node.system.clock.now(), pruned }]);
      await alongside(trx);
    });
  }

  /** Drops the entries that `choose` names. A checkpoint that the hub has must have announced them. */
  prune(choose: (trx: State) => Promise<Ranges>): Promise<void> {
    return this.#change({}, async (trx) => {
      this.state = { ...this.state, pruned: union(this.pruned, await choose(trx)) };
      await this.#erase(trx, this.pruned);
    });
  }

  /** Recomputes the chain. */
  async verify(): Promise<{ count: number; problems: Finding[] }> {
    const problems: Finding[] = [];
    let previous = { seq: 0, hash: chainStart(this.chain) };
    for await (const entry of this.#all(this.node.db)) {
      const follows = entry.seq === previous.seq + 1 && entry.hash === chainHash(previous.hash, entry.seq, entry.text);
      if (!follows && !includes(this.pruned, entry.seq)) {
        const { message: problem, remedy } = damagedLedger("it does not follow from the entry before it");
        if (problems.length < 100) problems.push({ subject: `ledger entry ${entry.seq}`, problem, remedy });
      }
      previous = entry;
    }
    return { count: previous.seq - countOf(this.pruned), problems };
  }

  /** One transaction, in which the ledger has its new state already. */
  async #change(to: Partial<LedgerState>, work: (trx: State) => Promise<void>): Promise<void> {
    await this.#changing.run(async () => {
      const before = this.state;
      try {
        await this.node.db.transaction().execute(async (trx) => {
          this.state = { ...before, ...to };
          await work(trx);
          await ledgerFact.write(trx, this.state);
        });
      } catch (error) {
        this.state = before;
        throw error;
      }
    });
    await noteEpoch(this.node, this.epoch);
  }

  async #signAgain(trx: State, fork: Fork): Promise<void> {
    let hash = chainStart(this.chain);
    for await (const { seq, text } of this.#all(trx)) {
      hash = chainHash(hash, seq, text);
      await on(trx).updateTable("ledger").set({ hash }).where("seq", "=", seq).execute();
    }
    await this.append(trx, [{ kind: "fork", at: this.node.system.clock.now(), epoch: this.epoch, ...fork }]);
  }

  /** The last of each range stays with no text, since the next entry chains from its hash. */
  async #erase(trx: State, seqs: Ranges): Promise<void> {
    for (const [first, last] of seqs) {
      await on(trx).deleteFrom("ledger").where("seq", ">=", first).where("seq", "<", last).execute();
      await on(trx).updateTable("ledger").set({ text: "" }).where("seq", "=", last).where("text", "!=", "").execute();
    }
  }

  async *#all(db: State): AsyncGenerator<StoredEntry> {
    const rising = on(db).selectFrom("ledger").selectAll().orderBy("seq").limit(pageSize);
    for (let after: number | undefined = 0; after !== undefined; await setImmediate()) {
      const page: StoredEntry[] = await rising.where("seq", ">", after).execute();
      yield* page;
      after = page.at(-1)?.seq;
    }
  }

  async #last(db: State): Promise<{ seq: number; hash: string }> {
    const last = on(db).selectFrom("ledger").select(["seq", "hash"]).orderBy("seq", "desc").limit(1);
    return (await last.executeTakeFirst()) ?? { seq: 0, hash: chainStart(this.chain) };
  }
}

function damagedLedger(problem: string): Fault {
  const remedy =
    "If `id` or `hub.id` was changed, change it back. Otherwise stop the daemon, and run `hubward verify --repair`.";
  return new Fault("integrity", "damaged_ledger", `The ledger is damaged: ${problem}.`, remedy);
}
