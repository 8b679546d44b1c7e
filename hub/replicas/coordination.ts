import { sql } from "kysely";
import type { Logger } from "pino";
import { messageOf } from "../../protocol/fault.js";
import {
  type Coordination,
  type Lease,
  NamedMutexes,
  pruneNoncesEveryMs,
} from "../../src/platform/state/coordination.js";
import { insertsLock, writersLock } from "../../src/platform/state/dialect.js";
import type { PostgresState } from "../../src/platform/state/postgres.js";
import type { State } from "../../src/platform/state/state.js";
import type { Clock } from "../../src/platform/system/clock.js";
import { retryMs, withLease } from "./leases.js";
import { activityShown, showActivity } from "./receptions.js";
import { replicaTables } from "./schema.js";

const heartbeatMs = 15_000;
/** Replicas' clocks may differ, and one that is behind would still take a request. */
const clockSlackMs = 300_000;

/** For a state in PostgreSQL, through which replicas take turns. */
export class Replicas implements Coordination {
  readonly hasPeers = true;
  readonly pollMs = 1000;
  readonly #mutexes = new NamedMutexes();
  #prunedAt = 0;

  constructor(
    private readonly state: PostgresState,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  exclusively<T>(name: string, work: (db: State) => Promise<T>, part?: string): Promise<T> {
    const key = part === undefined ? name : `${name} ${part}`;
    return this.#mutexes.run(key, () => this.#holding(key, work));
  }

  async joinWriters(trx: State): Promise<void> {
    await sql.raw(writersLock).execute(trx);
  }

  betweenInserts<T>(table: string, read: (db: State) => Promise<T>): Promise<T> {
    const reading = this.state.db.transaction().setAccessMode("read only");
    return reading.execute(async (trx) => {
      await sql`select pg_advisory_xact_lock(${insertsLock(table)})`.execute(trx);
      return read(trx);
    });
  }

  withLease<T>(name: string, signal: AbortSignal, work: (lease: Lease) => Promise<T>): Promise<T> {
    return withLease(this.state.db, this.clock, name, signal, work);
  }

  async onOneReplica(name: string, signal: AbortSignal, work: (lease: Lease) => Promise<void>): Promise<void> {
    while (!signal.aborted) {
      await this.withLease(name, signal, work).catch((error: unknown) => {
        if (!signal.aborted) this.log.warn({ lease: name }, `${name} will start again: ${messageOf(error)}`);
      });
      await this.clock.sleep(retryMs, signal);
    }
  }

  async useNonce(key: string, expires_at: number, now: number): Promise<boolean> {
    const db = replicaTables(this.state.db);
    if (Math.abs(now - this.#prunedAt) >= pruneNoncesEveryMs) {
      this.#prunedAt = now;
      await db
        .deleteFrom("nonces")
        .where("expires_at", "<", now - clockSlackMs)
        .execute();
    }
    const insert = db.insertInto("nonces").values({ key, expires_at });
    const result = await insert.onConflict((conflict) => conflict.doNothing()).executeTakeFirstOrThrow();
    return result.numInsertedOrUpdatedRows === 1n;
  }

  showActivity<T>(spoke: string, nonce: string, request: { activity: number }, work: Promise<T>): Promise<T> {
    return showActivity(this.state.db, this.clock, { spoke, nonce }, request, work);
  }

  activityElsewhere(spoke: string): Promise<Record<string, number> | undefined> {
    return activityShown(this.state.db, spoke);
  }

  #holding<T>(key: string, work: (db: State) => Promise<T>): Promise<T> {
    return this.state.locking.connection().execute(async (connection) => {
      await sql`select pg_advisory_lock(hashtextextended(${key}, 0))`.execute(connection);
      // The server ends a silent session, which frees the locks of a replica that has frozen.
      const heartbeat = setInterval(() => sql`select 1`.execute(connection).catch(() => {}), heartbeatMs);
      try {
        return await work(connection);
      } finally {
        clearInterval(heartbeat);
        // If this fails the connection is gone, and the lock with it.
        await sql`select pg_advisory_unlock_all()`.execute(connection).catch(() => {});
      }
    });
  }
}
