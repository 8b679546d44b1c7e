import { EventEmitter } from "node:events";
import { sql, type UpdateQueryBuilder, type UpdateResult } from "kysely";
import { z } from "zod";
import { type Entry, type TimeRange, timeRange } from "../../protocol/ledger.js";
import { priorities } from "../../protocol/names.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { BaseNode } from "../platform/module.js";
import { inChunks, insertRows, type State, withoutSync } from "../platform/state/state.js";
import { Fact } from "./fact.js";
import type { Ledger } from "./ledger.js";
import type { Ranker } from "./priorities.js";
import { awaitingDelivery, type DeliveryDb, type DeliveryTables, type OutboxRow, type OutboxState } from "./schema.js";

export type NewArtifact = Pick<OutboxRow, "path" | "sha256" | "size" | "created_at" | "generated" | "fingerprint"> & {
  own_priority?: number;
  rows?: number;
  time?: TimeRange;
  run?: string;
};

/** What places an artifact in the queue. */
export type Rank = Pick<OutboxRow, "priority" | "partition_time" | "seq">;

/** Most urgent first, then newest first. */
export function byRank(a: Rank, b: Rank): number {
  return a.priority - b.priority || b.partition_time - a.partition_time || b.seq - a.seq;
}

export const lowestPriority = priorities.length - 1;
export const maxAttempts = 5;
/** The `own_priority` of an artifact that the hub has asked for. */
const fetched = -1;
const unsent: OutboxState[] = ["pending", "in_flight", "exported", "failed"];

const lastSyncedFact = new Fact("last_synced_at", z.number());

type Update = UpdateQueryBuilder<DeliveryTables, "outbox", "outbox", UpdateResult>;
const updateOn = (db: State): Update => db.withTables<DeliveryTables>().updateTable("outbox");
const changed = async (query: Update): Promise<number> => Number((await query.executeTakeFirst()).numUpdatedRows);

/** The hour in a path laid out as `…/YYYY/MM/DD/HH/…`. */
export function partitionTime(path: string): number | undefined {
  const [, year, month, day, hour] = /(?:^|\/)(\d{4})\/(\d\d)\/(\d\d)\/(\d\d)\//.exec(path) ?? [];
  return year === undefined ? undefined : Date.parse(`${year}-${month}-${day}T${hour}:00Z`) || undefined;
}

/** Each artifact's delivery state. Only a receipt leads to `synced`. */
export class Outbox {
  /** `work`: there may be something new to send. `rules`: priorities go by other rules now. */
  readonly events = new EventEmitter<{ work: []; rules: [] }>();
  /** What has happened since the node was opened. */
  readonly tally = { added: 0, added_bytes: 0, recovered: 0, synced: 0, failed: 0, skipped: 0 };
  readonly db: DeliveryDb;

  constructor(
    private readonly node: BaseNode,
    private readonly ledger: Ledger,
    private rank: Ranker,
  ) {
    this.db = node.db.withTables<DeliveryTables>();
  }

  /** Declares artifacts in the ledger and queues them. Call `announce` once the transaction has committed. */
  async add(trx: State, artifacts: NewArtifact[]): Promise<void> {
    const at = this.node.system.clock.now();
    const ranks = artifacts.map(({ path, own_priority = null }) => this.rank(path, own_priority));
    const entries = artifacts.map(({ path, sha256, size, rows, run, time }, index): Entry => {
      const priority = priorities[ranks[index] as number];
      return {
        kind: "artifact",
        at,
        path,
        sha256,
        size,
        rows,
        run,
        time: timeRange.safeParse(time).data,
        priority: priority === "normal" ? undefined : priority,
      };
    });
    const first = await this.ledger.append(trx, entries);
    const queued = artifacts.map(
      ({ path, sha256, size, created_at, generated, fingerprint, own_priority = null }, index) => ({
        path,
        sha256,
        size,
        created_at,
        generated,
        fingerprint,
        seq: first + index,
        state: "pending" as const,
        own_priority,
        priority: ranks[index] as number,
        partition_time: partitionTime(path) ?? created_at,
        attempts: 0,
      }),
    );
    await insertRows(trx.withTables<DeliveryTables>(), "outbox", queued);
  }

  announce(artifacts: NewArtifact[]): void {
    this.tally.added += artifacts.length;
    for (const { size } of artifacts) this.tally.added_bytes += size;
    if (artifacts.length > 0)
      this.node.events.emit("artifacts", { spoke: this.node.id, paths: artifacts.map(({ path }) => path) });
    this.events.emit("work");
  }

  /** The head of the queue. Exported artifacts are in it, since their drive may never arrive. */
  async next(limit: number, lowest = lowestPriority): Promise<OutboxRow[]> {
    // The index is named because the planner would rather take the one on `state`, and sort the whole backlog.
    const { rows } = await sql<OutboxRow>`
      select * from outbox indexed by outbox_queue where ${awaitingDelivery} and priority <= ${lowest}
      order by priority, partition_time desc, seq desc limit ${limit}`.execute(this.db);
    return rows;
  }

  /** When the oldest artifact in the queue was made. */
  async oldestWaiting(lowest: number): Promise<number | undefined> {
    const queue = this.db.selectFrom("outbox").where(awaitingDelivery).where("priority", "<=", lowest);
    const row = await queue.select(({ fn }) => fn.min<number | null>("created_at").as("at")).executeTakeFirst();
    return row?.at ?? undefined;
  }

  async onPaths(db: State, paths: string[]): Promise<OutboxRow[]> {
    const rows: OutboxRow[] = [];
    const all = db.withTables<DeliveryTables>().selectFrom("outbox").selectAll();
    for (const some of inChunks(paths)) rows.push(...(await all.where("path", "in", some).execute()));
    return rows;
  }

  /** A power cut may undo a claim of the last few seconds, and what went in those is then sent again. */
  async claim(seqs: Ranges): Promise<void> {
    const claimed = { state: "in_flight" as const, bytes_sent: sql<number>`coalesce(bytes_sent, 0)` };
    await withoutSync(this.node.db, (trx) => within(updateOn(trx).set(claimed).where(awaitingDelivery), seqs));
  }

  /** Puts artifacts in flight back in the queue, all of them unless some are named. */
  unclaim(seqs?: number[]): Promise<number> {
    const state = sql<OutboxState>`case when bundle_id is null then 'pending' else 'exported' end`;
    const query = updateOn(this.node.db).set({ state }).where("state", "=", "in_flight");
    return changed(seqs ? query.where("seq", "in", seqs) : query);
  }

  async noteProgress(seq: number, bytes_sent: number): Promise<void> {
    await updateOn(this.node.db).set({ bytes_sent }).where("seq", "=", seq).where("state", "in", unsent).execute();
  }

  /** Returns how many were not synced before. */
  async markSynced(trx: State, seqs: Ranges): Promise<number> {
    const synced_at = this.node.system.clock.now();
    const query = updateOn(trx)
      .set((row) => ({ state: "synced", synced_at, bytes_sent: row.ref("size"), last_error: null, their_sha256: null }))
      .where("state", "!=", "synced");
    const count = await within(query, seqs);
    if (count > 0) await lastSyncedFact.write(trx, synced_at);
    this.tally.synced += count;
    return count;
  }

  lastSyncedAt(): Promise<number | undefined> {
    return lastSyncedFact.read(this.node.db);
  }

  /** The hub turns out not to have what it gave a receipt for. */
  async reopen(trx: State, seqs: Ranges): Promise<number> {
    const last_error = "The hub no longer has it.";
    const query = updateOn(trx)
      .set({ state: "pending", synced_at: null, bytes_sent: 0, bundle_id: null, last_error })
      .where("state", "=", "synced");
    return within(query, seqs);
  }

  /** For a refusal that trying again will not change. */
  async fail(db: State, seq: number, last_error: string, their_sha256: string | null = null): Promise<void> {
    const query = updateOn(db).where("seq", "=", seq).where("state", "in", ["pending", "in_flight", "exported"]);
    if (await changed(query.set({ state: "failed", last_error, their_sha256 }))) this.tally.failed++;
  }

  conflict(db: State, seq: number, theirs: string): Promise<void> {
    return this.fail(db, seq, `Conflict: the hub holds this path with other content (${theirs}).`, theirs);
  }

  /** For a refusal that may pass. The last of its attempts fails the artifact. */
  async retry(seq: number, last_error: string): Promise<void> {
    const row = await updateOn(this.node.db)
      .set((old) => ({ attempts: old("attempts", "+", 1), last_error, bytes_sent: 0 }))
      .where("seq", "=", seq)
      .where("state", "=", "in_flight")
      .returning("attempts")
      .executeTakeFirst();
    if (row && row.attempts >= maxAttempts) await this.fail(this.node.db, seq, last_error);
    else await this.unclaim([seq]);
  }

  /** Gives up on those that are still unsent, and records each as a loss in the ledger. */
  async skip(trx: State, rows: OutboxRow[], reason: string): Promise<number> {
    const at = this.node.system.clock.now();
    let count = 0;
    for (const some of inChunks(rows.map(({ seq }) => seq))) {
      const query = updateOn(trx).set({ state: "skipped", last_error: reason }).where("state", "in", unsent);
      const lost = await query.where("seq", "in", some).returning(["seq", "path", "sha256", "size"]).execute();
      const entries = lost.map(({ seq, ...artifact }): Entry => ({ kind: "loss", at, of: seq, ...artifact, reason }));
      await this.ledger.append(trx, entries);
      count += lost.length;
    }
    this.tally.skipped += count;
    return count;
  }

  /** Queues failed or skipped artifacts again, with their attempts back. */
  async requeue(db: State, rows: OutboxRow[]): Promise<number> {
    const query = updateOn(db)
      .set({ state: "pending", attempts: 0, last_error: null, their_sha256: null, bundle_id: null })
      .where("state", "in", ["failed", "skipped"]);
    let count = 0;
    for (const some of inChunks(rows.map(({ seq }) => seq))) count += await changed(query.where("seq", "in", some));
    return count;
  }

  async setFingerprint(db: State, seq: number, fingerprint: string | null): Promise<void> {
    await updateOn(db).set({ fingerprint }).where("seq", "=", seq).execute();
  }

  /** Notes that synced artifacts' files are gone on purpose. */
  async release(seqs: number[]): Promise<void> {
    const query = updateOn(this.node.db).set({ fingerprint: null }).where("state", "=", "synced");
    for (const some of inChunks(seqs)) await query.where("seq", "in", some).execute();
  }

  /** Makes artifacts urgent, whatever the rules say now or later. */
  async hurry(paths: string[]): Promise<void> {
    const query = updateOn(this.node.db).set({ priority: 0, own_priority: fetched }).where("state", "in", unsent);
    for (const some of inChunks(paths)) await query.where("path", "in", some).execute();
    this.events.emit("work");
  }

  /** For artifacts whose ledger entries are pruned. */
  async forget(trx: State, seqs: Ranges): Promise<void> {
    const rows = trx.withTables<DeliveryTables>().deleteFrom("outbox");
    for (const [first, last] of seqs) await rows.where("seq", ">=", first).where("seq", "<=", last).execute();
  }

  /** Ranks new artifacts by other rules from now on. */
  rankBy(rank: Ranker): void {
    this.rank = rank;
    this.events.emit("rules");
    this.events.emit("work");
  }

  rankOf(path: string, own: number | null): number {
    return this.rank(path, own);
  }

  /** Whether the rules make a table's new files urgent. */
  isUrgent(table: string): boolean {
    const [database, name] = table.split(/\.(.*)/s);
    return this.rank(`${database}/${name}/${name}_0.parquet`, null) === 0;
  }

  /** Applies changed rules to what is unsent. */
  async rerank(trx: State): Promise<void> {
    const rows = trx.withTables<DeliveryTables>().selectFrom("outbox").selectAll().where("state", "!=", "synced");
    for (let after = 0; ; ) {
      const page = await rows.where("seq", ">", after).orderBy("seq").limit(1000).execute();
      if (page.length === 0) return;
      for (const row of page) {
        const priority = row.own_priority === fetched ? 0 : this.rank(row.path, row.own_priority);
        if (priority !== row.priority) await updateOn(trx).set({ priority }).where("seq", "=", row.seq).execute();
        after = row.seq;
      }
    }
  }
}

/** One statement for each range, since with several the planner would scan a whole state instead. */
async function within(query: Update, seqs: Ranges): Promise<number> {
  let count = 0;
  for (const [first, last] of seqs) count += await changed(query.where("seq", ">=", first).where("seq", "<=", last));
  return count;
}
