// The few places where SQL that is written for SQLite needs more on PostgreSQL.
import { PostgresAdapter, type QueryExecutorProvider, type RawBuilder, sql } from "kysely";

export const isPostgres = (db: QueryExecutorProvider): boolean => db.getExecutor().adapter instanceof PostgresAdapter;

/** PostgreSQL's clock in Unix milliseconds, so that replicas' clocks need not agree. */
export const databaseNow = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;

/** Every transaction on PostgreSQL starts with this, so that they run one at a time, as they do on SQLite. */
export const writersLock = "select pg_advisory_xact_lock(hashtextextended('writers', 0))";

/** PostgreSQL hands out IDs before their transactions end, in any order. Each insert shares this lock meanwhile. */
export const insertsLock = (table: string): RawBuilder<unknown> =>
  sql`hashtextextended(${sql.lit(`ids of ${table}`)}, 0)`;

/** For a migration: makes `Coordination.betweenInserts` work on a table. */
export async function trackInserts(db: QueryExecutorProvider, table: string): Promise<void> {
  if (!isPostgres(db)) return;
  const name = sql.id(`${table}_inserting`);
  await sql`create function ${name}() returns trigger language plpgsql as
    $$ begin perform pg_advisory_xact_lock_shared(${insertsLock(table)}); return null; end $$`.execute(db);
  await sql`create trigger ${name} before insert on ${sql.id(table)} execute function ${name}()`.execute(db);
}
