import { sql } from "kysely";
import { z } from "zod";
import { includes } from "../../protocol/ranges.js";
import { Fact } from "../../src/delivery/fact.js";
import type { OutboxRow } from "../../src/delivery/schema.js";
import type { Stock } from "../../src/platform/service.js";
import type { Migration, State } from "../../src/platform/state/state.js";
import { plural } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { deleteFiles } from "./files.js";
import { isKept } from "./retention.js";

type Totals = { bytes: number; synced_bytes: number };

/** Triggers keep the totals, so that a write under a quota never adds up the outbox. */
export const createStock: Migration = async (db) => {
  await sql`create table stock (bytes integer not null, synced_bytes integer not null)`.execute(db);
  await sql`insert into stock values (0, 0)`.execute(db);
  const count = (sign: "+" | "-", row: "old" | "new"): string => `
    update stock set bytes = bytes ${sign} ${row}.size, synced_bytes = synced_bytes ${sign} ${row}.size * (${row}.state = 'synced')
    where ${row}.fingerprint is not null;`;
  const differs =
    "(old.fingerprint is null) != (new.fingerprint is null) or (old.state = 'synced') != (new.state = 'synced')";
  for (const trigger of [
    `stock_added after insert on outbox begin ${count("+", "new")} end`,
    `stock_removed after delete on outbox begin ${count("-", "old")} end`,
    `stock_changed after update of fingerprint, state on outbox when ${differs} begin ${count("-", "old")} ${count("+", "new")} end`,
  ]) {
    await sql.raw(`create trigger ${trigger}`).execute(db);
  }
};

/** How many artifacts were dropped that the hub has not heard of, and the last entry that says so. */
const droppedFact = new Fact("dropped", z.object({ count: z.number(), through: z.number() }));

/** The files in `data/`, and which of them give way when room runs out. */
export class SpokeStock implements Stock {
  constructor(
    private readonly node: SpokeNode,
    /** False where retention keeps synced files for good. */
    private readonly mayDeleteSynced: () => boolean,
  ) {}

  async used(): Promise<number> {
    return (await this.#totals()).bytes;
  }

  async spare(): Promise<number> {
    return this.mayDeleteSynced() ? (await this.#totals()).synced_bytes : 0;
  }

  async release(bytes: number): Promise<void> {
    const { outbox, settings } = this.node;
    const { when_full: policy, quota } = settings.storage;
    // An empty fingerprint is a file on its way into `data/`.
    const files = outbox.db.selectFrom("outbox").selectAll().where("fingerprint", "!=", "").limit(200);
    const unsent = files.where("state", "in", ["pending", "exported", "failed", "skipped"]);
    const queues = [
      // What can never fit goes first, or all the rest would be dropped for it in vain.
      policy !== "refuse" && quota !== undefined && unsent.where("size", ">", quota).orderBy("seq"),
      this.mayDeleteSynced() && files.where(isKept).orderBy("seq"),
      policy === "drop_oldest" && unsent.orderBy("seq"),
      policy === "drop_lowest_priority" && unsent.orderBy("priority", "desc").orderBy("seq"),
    ];
    let left = bytes;
    for (const queue of queues) {
      while (queue && left > 0) {
        const rows = (await queue.execute()).filter(({ size }) => {
          left -= size;
          return left + size > 0;
        });
        if (rows.length === 0) break;
        await this.#drop(rows);
      }
    }
  }

  /** A drop counts against the spoke's health until the hub has its loss record. */
  async problems(): Promise<string[]> {
    const count = await this.#untold(this.node.db);
    return count > 0 ? [`${plural(count, "artifact")} had to be dropped for want of room.`] : [];
  }

  async #untold(db: State): Promise<number> {
    const dropped = await droppedFact.read(db);
    return dropped && !includes(this.node.delivery.receipts.known.entries, dropped.through) ? dropped.count : 0;
  }

  /** The record comes first, so that no file ever goes in silence. */
  async #drop(rows: OutboxRow[]): Promise<void> {
    const { outbox, db, ledger, log, settings } = this.node;
    const reason = `It was dropped for want of room (storage.when_full is ${settings.storage.when_full}).`;
    const lost = await db.transaction().execute(async (trx) => {
      const count = await outbox.skip(
        trx,
        rows.filter(({ state }) => state !== "synced"),
        reason,
      );
      for (const { seq } of rows) await outbox.setFingerprint(trx, seq, null);
      if (count === 0) return 0;
      await droppedFact.write(trx, { count: count + (await this.#untold(trx)), through: await ledger.head(trx) });
      return count;
    });
    await deleteFiles(this.node, rows);
    if (lost === 0) return;
    log.warn({ artifacts: lost }, "dropped undelivered files for want of room");
    outbox.events.emit("work");
  }

  #totals(): Promise<Totals> {
    return this.node.db.withTables<{ stock: Totals }>().selectFrom("stock").selectAll().executeTakeFirstOrThrow();
  }
}
