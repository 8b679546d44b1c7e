import os from "node:os";
import { type Kysely, sql } from "kysely";
import { Fault, messageOf } from "../../../protocol/fault.js";
import type { BaseNode } from "../module.js";
import { isShared } from "./locks.js";
import type { Migration, State } from "./state.js";

/** `token` counts the holders. `expires_at` is by the database's clock, so that replicas' clocks need not agree. */
export type LeaseTables = { leases: { name: string; holder: string; token: number; expires_at: number } };

export const createLeases: Migration = ({ schema }) =>
  schema
    .createTable("leases")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("holder", "text", (column) => column.notNull())
    .addColumn("token", "bigint", (column) => column.notNull())
    .addColumn("expires_at", "bigint", (column) => column.notNull())
    .execute();

/** The right to do a job that only one replica may do at a time. */
export interface Lease {
  /** Aborts when the lease is lost, or the caller's own signal aborts. */
  signal: AbortSignal;
  /** Throws if another has taken the lease, and otherwise keeps anyone from taking it until `trx` ends. */
  fence(trx: State): Promise<void>;
}

type Holder = Pick<BaseNode, "db" | "system" | "log">;

const termMs = 30_000;
const retryMs = 2000;
export const databaseNow = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;
const termEnd = sql<number>`${databaseNow} + ${termMs}`;

const leasesOf = (db: State): Kysely<LeaseTables> => db.withTables<LeaseTables>();
const lost = (name: string): Fault =>
  new Fault("unavailable", "lease_lost", `Another replica has taken over the ${name}.`, "Try again.");

async function take(db: State, name: string): Promise<number | undefined> {
  const held = { holder: `${os.hostname()}:${process.pid}`, expires_at: termEnd };
  const row = await leasesOf(db)
    .insertInto("leases")
    .values({ name, token: 1, ...held })
    .onConflict((conflict) =>
      conflict
        .column("name")
        .doUpdateSet((row) => ({ ...held, token: row("leases.token", "+", 1) }))
        .where("leases.expires_at", "<", databaseNow),
    )
    .returning("token")
    .executeTakeFirst();
  return row?.token;
}

/** Waits for a lease, and keeps it for as long as `work` takes. A state that is not shared needs none. */
export async function withLease<T>(
  { db, system: { clock } }: Holder,
  name: string,
  signal: AbortSignal,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  if (!isShared(db)) return work({ signal, fence: async () => {} });
  let token = await take(db, name);
  for (; token === undefined; token = await take(db, name)) {
    await clock.sleep(retryMs, signal);
    signal.throwIfAborted();
  }
  const mine = { name, token };
  const change = leasesOf(db)
    .updateTable("leases")
    .where((row) => row.and(mine));
  const held = new AbortController();
  signal.addEventListener("abort", () => held.abort(signal.reason), { signal: held.signal });
  if (signal.aborted) held.abort(signal.reason);

  // Renewing goes on while the work winds down, so that nobody else starts before it has stopped.
  const ended = new AbortController();
  async function renew(): Promise<void> {
    for (let safeUntil = clock.elapsed() + termMs; ; ) {
      await clock.sleep(termMs / 6, ended.signal);
      if (ended.signal.aborted) return;
      const askedAt = clock.elapsed();
      const result = await change.set({ expires_at: termEnd }).executeTakeFirst().catch(Fault.from);
      if (result instanceof Fault ? clock.elapsed() > safeUntil : result.numUpdatedRows === 0n) {
        return held.abort(lost(name));
      }
      if (!(result instanceof Fault)) safeUntil = askedAt + termMs;
    }
  }
  async function fence(trx: State): Promise<void> {
    const row = leasesOf(trx).selectFrom("leases").select("token").forShare();
    if (!(await row.where((lease) => lease.and(mine)).executeTakeFirst())) throw lost(name);
  }

  const renewing = renew();
  try {
    return await work({ signal: held.signal, fence });
  } finally {
    ended.abort();
    held.abort();
    await renewing;
    // If this fails, the lease runs out by itself.
    await change.set({ expires_at: 0 }).execute().catch(Fault.from);
  }
}

/**
 * Runs a service's loop on one replica, until `signal` aborts. Another takes over when that one stops or dies.
 * `work` returns once the lease's signal aborts, and may be called again later.
 */
export async function onOneReplica(
  node: Holder,
  name: string,
  signal: AbortSignal,
  work: (lease: Lease) => Promise<void>,
): Promise<void> {
  if (!isShared(node.db)) return withLease(node, name, signal, work);
  while (!signal.aborted) {
    await withLease(node, name, signal, work).catch((error: unknown) => {
      if (!signal.aborted) node.log.warn({ lease: name }, `${name} will start again: ${messageOf(error)}`);
    });
    await node.system.clock.sleep(retryMs, signal);
  }
}
