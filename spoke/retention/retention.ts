import { type Kysely, type SqlBool, sql } from "kysely";
import { z } from "zod";
import { Fact } from "../../src/delivery/fact.js";
import type { DeliveryTables } from "../../src/delivery/schema.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { SpokeNode } from "../node.js";
import { deleteFiles } from "./files.js";
import { pruneLedger } from "./prune.js";

type Tables = {
  /** Synced files that are still on disk. `since` is the retention clock's time when each was first seen so. */
  retained: { seq: number; fingerprint: string; synced_at: number | null; since: number };
};

/** Written as literals, since a partial index serves only a query that repeats its condition. */
export const isKept = sql<SqlBool>`state = 'synced' and fingerprint is not null`;

/** The retention clock's time, and the wall time when it was saved. */
const clockFact = new Fact("retention_clock", z.object({ time: z.number(), wall: z.number() }));

const hourMs = 3_600_000;

/**
 * Deletes files some time after their receipt. That time is counted on a clock of its own, which runs while the
 * spoke does, so a wall clock that jumps deletes nothing.
 */
export class Retention {
  readonly #db: Kysely<DeliveryTables & Tables>;
  readonly #mutex = new Mutex();
  #offset?: number;
  #savedAt = 0;

  constructor(
    private readonly node: SpokeNode,
    public keepMs: number,
  ) {
    this.#db = node.outbox.db.withTables<Tables>();
  }

  /** A failure is logged, and the next sweep takes up what it left. */
  sweep(signal?: AbortSignal): Promise<void> {
    return this.#mutex
      .run(async () => {
        const now = await this.#now();
        const added = await this.#note(now);
        const deleted = await this.#deleteDue(now, signal);
        if (deleted > 0)
          this.node.log.info({ deleted }, "deleted files that the hub has had for retention.keep_synced");
        const isPruning = this.node.protocol === "hubward" && (await pruneLedger(this.node, now, this.keepMs));
        const isWaiting =
          isPruning || (await this.#db.selectFrom("retained").select("seq").limit(1).executeTakeFirst());
        // An idle spoke saves its clock only a few times in each period.
        if (!added && !(isWaiting && now - this.#savedAt > this.keepMs / 30)) return;
        await clockFact.write(this.node.db, { time: now, wall: this.node.system.clock.now() });
        this.#savedAt = now;
      })
      .catch((err: unknown) => this.node.log.warn({ err }, "cannot apply retention"));
  }

  async #now(): Promise<number> {
    const { clock } = this.node.system;
    if (this.#offset === undefined) {
      const { time, wall } = (await clockFact.read(this.node.db)) ?? { time: 0, wall: clock.now() };
      // Time spent switched off counts if it is short enough to believe.
      const off = clock.now() - wall;
      this.#offset = time + (off > 0 && off <= Math.max(hourMs, this.keepMs / 4) ? off : 0) - clock.elapsed();
      this.#savedAt = time;
    }
    return Math.floor(this.#offset + clock.elapsed());
  }

  /** Starts the wait of newly synced files, and again for those that were sent again or touched. */
  async #note(now: number): Promise<boolean> {
    await sql`
      delete from retained where not exists (
        select 1 from outbox where outbox.seq = retained.seq and state = 'synced' and
        outbox.synced_at = retained.synced_at and coalesce(outbox.fingerprint, retained.fingerprint) = retained.fingerprint)
    `.execute(this.#db);
    const { numAffectedRows } = await sql`
      insert into retained select seq, fingerprint, synced_at, ${now} from outbox
      where ${isKept} and seq not in (select seq from retained)`.execute(this.#db);
    return Boolean(numAffectedRows);
  }

  async #deleteDue(now: number, signal?: AbortSignal): Promise<number> {
    let deleted = 0;
    while (!signal?.aborted) {
      const due = await this.#db
        .selectFrom("retained")
        .innerJoin("outbox", "outbox.seq", "retained.seq")
        .select(["retained.seq", "path", "retained.fingerprint"])
        .where("since", "<=", now - this.keepMs)
        .where("state", "=", "synced")
        .limit(200)
        .execute();
      if (due.length === 0) break;
      const seqs = due.map(({ seq }) => seq);
      // Releasing first leaves a file, after a crash, that the next sweep still finds here.
      await this.node.outbox.release(seqs);
      deleted += await deleteFiles(this.node, due);
      await this.#db.deleteFrom("retained").where("seq", "in", seqs).execute();
    }
    return deleted;
  }
}
