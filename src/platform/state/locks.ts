// What keeps replicas that share one state out of each other's way. On SQLite there is one process, and little to do.
import { type QueryExecutorProvider, sql } from "kysely";
import { Mutex } from "../system/mutex.js";
import type { State } from "./state.js";

/** What a shared state's dialect adds to Kysely's adapter, which every view of that state has in common. */
export interface SharedAdapter {
  /** A second pool, for connections that hold a lock. Its transactions do not wait for other writers. */
  locking: State;
}

const heartbeatMs = 15_000;
const turns = new WeakMap<object, Map<string, { mutex: Mutex; wanted: number }>>();

const adapterOf = (db: QueryExecutorProvider): Partial<SharedAdapter> =>
  db.getExecutor().adapter as Partial<SharedAdapter>;
const keyOf = (name: string): ReturnType<typeof sql> => sql`hashtextextended(${sql.lit(name)}, 0)`;

/** True when other processes may be using this state too, so that what they do raises no event here. */
export const isShared = (db: QueryExecutorProvider): boolean => "locking" in adapterOf(db);

/** Every transaction on a shared state starts with this, so that they run one at a time, as they do on SQLite. */
export const writersLock = "select pg_advisory_xact_lock(hashtextextended('writers', 0))";

/** Makes a transaction within `exclusively` wait its turn among all the others. */
export async function joinWriters(trx: State): Promise<void> {
  if (isShared(trx)) await sql.raw(writersLock).execute(trx);
}

/** Runs `work` in a transaction: `db` itself, if it is one. */
export function atomically<T>(db: State, work: (trx: State) => Promise<T>): Promise<T> {
  return db.isTransaction ? work(db) : db.transaction().execute(work);
}

/**
 * Runs `work` alone among all that use this name, on any replica. It must write through the state that it is given:
 * that connection holds the lock, so whoever has lost the lock can commit nothing.
 */
export async function exclusively<T>(db: State, name: string, work: (db: State) => Promise<T>): Promise<T> {
  const adapter = adapterOf(db);
  const byName = turns.get(adapter) ?? new Map<string, { mutex: Mutex; wanted: number }>();
  const turn = byName.get(name) ?? { mutex: new Mutex(), wanted: 0 };
  turns.set(adapter, byName.set(name, turn));
  turn.wanted++;
  try {
    return await turn.mutex.run(() => (adapter.locking ? holding(adapter.locking, name, work) : work(db)));
  } finally {
    if (--turn.wanted === 0) byName.delete(name);
  }
}

function holding<T>(pool: State, name: string, work: (db: State) => Promise<T>): Promise<T> {
  return pool.connection().execute(async (connection) => {
    await sql`select pg_advisory_lock(hashtextextended(${name}, 0))`.execute(connection);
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

/** For a migration: makes `settledId` work on a table. */
export async function trackInserts(db: State, table: string): Promise<void> {
  if (!isShared(db)) return;
  const name = sql.id(`${table}_inserting`);
  await sql`create function ${name}() returns trigger language plpgsql as
    $$ begin perform pg_advisory_xact_lock_shared(${keyOf(`ids of ${table}`)}); return null; end $$`.execute(db);
  await sql`create trigger ${name} before insert on ${sql.id(table)} execute function ${name}()`.execute(db);
}

/**
 * The highest `id` of a table below which no row is still to commit, so that a cursor can move up to it.
 * PostgreSQL hands out IDs before their transactions end, in any order; this waits for those under way.
 */
export async function settledId(db: State, table: string): Promise<number> {
  const highest = async (from: State): Promise<number> =>
    (await sql<{ id: number | null }>`select max(id) as id from ${sql.id(table)}`.execute(from)).rows[0]?.id ?? 0;
  if (!isShared(db)) return highest(db);
  return db
    .transaction()
    .setAccessMode("read only")
    .execute(async (trx) => {
      await sql`select pg_advisory_xact_lock(${keyOf(`ids of ${table}`)})`.execute(trx);
      return highest(trx);
    });
}
