import { setImmediate } from "node:timers/promises";
import type { Kysely } from "kysely";
import { Fault } from "../protocol/fault.js";
import {
  type Chain,
  chainHash,
  chainStart,
  type Entry,
  epochId,
  maxEntryBytes,
  type Segment,
  signHead,
} from "../protocol/ledger.js";
import { segmentOverheadBytes } from "../protocol/pack.js";
import type { Ranges } from "../protocol/ranges.js";
import type { Identity, Ledger, StoredEntry } from "../src/delivery/delivery.js";
import { Fact } from "../src/delivery/fact.js";
import type { BaseNode, Finding } from "../src/node/module.js";
import { insertRows, type State } from "../src/state/state.js";
import type { SpokeTables } from "./schema.js";

const epochFact = new Fact("epoch", epochId);
const pageSize = 500;
const segmentTextBytes = 1 << 20;

const on = (db: State): Kysely<SpokeTables> => db.withTables<SpokeTables>();

/** The spoke's append-only record of its runs, artifacts and losses. */
export class SpokeLedger implements Ledger {
  private constructor(
    private readonly node: BaseNode,
    private readonly identity: Identity,
    public epoch: string,
  ) {}

  static async open(node: BaseNode, identity: Identity): Promise<SpokeLedger> {
    const epoch = (await epochFact.read(node.db)) ?? node.system.random(8).toString("hex");
    await epochFact.write(node.db, epoch);
    return new SpokeLedger(node, identity, epoch);
  }

  get chain(): Chain {
    return { spoke: this.identity.spoke, hub: this.identity.hub.id, epoch: this.epoch };
  }

  async head(): Promise<number> {
    return (await this.#last(this.node.db)).seq;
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

  async read(ranges: Ranges, maxBytes = Number.POSITIVE_INFINITY): Promise<StoredEntry[]> {
    const entries: StoredEntry[] = [];
    const newestFirst = on(this.node.db).selectFrom("ledger").selectAll().orderBy("seq", "desc");
    let left = maxBytes;
    for (const [first, last] of ranges.toReversed()) {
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

  async sign(entries: StoredEntry[]): Promise<Segment[]> {
    const runs: { entries: StoredEntry[]; bytes: number }[] = [];
    for (const entry of entries.toSorted((a, b) => a.seq - b.seq)) {
      const run = runs.at(-1);
      if (run && run.entries.at(-1)?.seq === entry.seq - 1 && run.bytes < segmentTextBytes) {
        run.entries.push(entry);
        run.bytes += Buffer.byteLength(entry.text);
      } else runs.push({ entries: [entry], bytes: Buffer.byteLength(entry.text) });
    }
    const segments: Segment[] = [];
    for (const { entries: run } of runs) {
      const [start, end] = [run[0], run.at(-1)];
      const previous = start && (await this.hashAt(this.node.db, start.seq - 1));
      if (!start || !end || !previous) throw damagedLedger(`the entry before ${start?.seq} is missing`);
      const signature = signHead(this.identity.key, this.chain, end.seq, end.hash);
      segments.push({ ...this.chain, first: start.seq, previous, signature, texts: run.map(({ text }) => text) });
    }
    return segments;
  }

  async fork(alongside: (trx: State) => Promise<void>): Promise<void> {
    const parent = this.epoch;
    try {
      await this.node.db.transaction().execute(async (trx) => {
        this.epoch = this.node.system.random(8).toString("hex");
        let hash = chainStart(this.chain);
        for await (const { seq, text } of this.#all(trx)) {
          hash = chainHash(hash, seq, text);
          await on(trx).updateTable("ledger").set({ hash }).where("seq", "=", seq).execute();
        }
        await this.append(trx, [{ kind: "fork", at: this.node.system.clock.now(), parent }]);
        await epochFact.write(trx, this.epoch);
        await alongside(trx);
      });
    } catch (error) {
      this.epoch = parent;
      throw error;
    }
  }

  /** Recomputes the chain. */
  async verify(): Promise<{ count: number; problems: Finding[] }> {
    const problems: Finding[] = [];
    let previous = { seq: 0, hash: chainStart(this.chain) };
    for await (const entry of this.#all(this.node.db)) {
      if (entry.seq !== previous.seq + 1 || entry.hash !== chainHash(previous.hash, entry.seq, entry.text)) {
        const { message: problem, remedy } = damagedLedger("it does not follow from the entry before it");
        if (problems.length < 100) problems.push({ subject: `ledger entry ${entry.seq}`, problem, remedy });
      }
      previous = entry;
    }
    return { count: previous.seq, problems };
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
  const remedy = "Put back state/hubward.db from a backup, and check that `id` and `hub.id` were not changed.";
  return new Fault("integrity", "damaged_ledger", `The ledger is damaged: ${problem}.`, remedy);
}
