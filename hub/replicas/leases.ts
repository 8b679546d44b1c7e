import os from "node:os";
import { sql } from "kysely";
import { Fault } from "../../protocol/fault.js";
import type { Lease } from "../../src/platform/state/coordination.js";
import { databaseNow } from "../../src/platform/state/dialect.js";
import type { State } from "../../src/platform/state/state.js";
import { type Clock, ticks } from "../../src/platform/system/clock.js";
import { replicaTables } from "./schema.js";

const termMs = 30_000;
export const retryMs = 2000;
const termEnd = sql<number>`${databaseNow} + ${termMs}`;

const lost = (name: string): Fault =>
  new Fault("unavailable", "lease_lost", `Another replica has taken over the ${name}.`, "Try again.");

async function take(db: State, name: string): Promise<number | undefined> {
  const held = { holder: `${os.hostname()}:${process.pid}`, expires_at: termEnd };
  const row = await replicaTables(db)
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

/** Waits for a lease, and keeps it for as long as `work` takes. */
export async function withLease<T>(
  db: State,
  clock: Clock,
  name: string,
  signal: AbortSignal,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  let token = await take(db, name);
  for (; token === undefined; token = await take(db, name)) {
    await clock.sleep(retryMs, signal);
    signal.throwIfAborted();
  }
  const mine = { name, token };
  const change = replicaTables(db)
    .updateTable("leases")
    .where((row) => row.and(mine));
  const held = new AbortController();
  signal.addEventListener("abort", () => held.abort(signal.reason), { signal: held.signal });
  if (signal.aborted) held.abort(signal.reason);

  // Renewing goes on while the work winds down, so that nobody else starts before it has stopped.
  const ended = new AbortController();
  async function renew(): Promise<void> {
    let safeUntil = clock.elapsed() + termMs;
    for await (const _ of ticks(clock, termMs / 6, ended.signal)) {
      const askedAt = clock.elapsed();
      const result = await change.set({ expires_at: termEnd }).executeTakeFirst().catch(Fault.from);
      if (result instanceof Fault ? clock.elapsed() > safeUntil : result.numUpdatedRows === 0n) {
        return held.abort(lost(name));
      }
      if (!(result instanceof Fault)) safeUntil = askedAt + termMs;
    }
  }
  async function fence(trx: State): Promise<void> {
    const row = replicaTables(trx).selectFrom("leases").select("token").forShare();
    if (await row.where((lease) => lease.and(mine)).executeTakeFirst()) return;
    held.abort(lost(name));
    throw lost(name);
  }

  const renewing = renew();
  try {
    const result = await work({ signal: held.signal, fence });
    // Work that goes on past a failed item may return as if it had finished.
    if (!signal.aborted) held.signal.throwIfAborted();
    return result;
  } finally {
    ended.abort();
    held.abort();
    await renewing;
    // If this fails, the lease runs out by itself.
    await change.set({ expires_at: 0 }).execute().catch(Fault.from);
  }
}
