import { isShared } from "../../src/platform/state/locks.js";
import type { State } from "../../src/platform/state/state.js";
import { replicaTables } from "./schema.js";

const pruneEveryMs = 60_000;
/** Replicas' clocks may differ, and one that is behind would still take the request. */
const clockSlackMs = 300_000;

/** The nonces that have been used. One hub keeps them in memory, and replicas in their state. */
export class Nonces {
  readonly #seen = new Map<string, number>();
  #prunedAt = 0;

  constructor(private readonly db: State) {}

  /** False if it has been used. It is kept until `expiresAt`, when its request is refused as stale anyway. */
  async use(key: string, expiresAt: number, now: number): Promise<boolean> {
    const isDue = Math.abs(now - this.#prunedAt) >= pruneEveryMs;
    if (isDue) this.#prunedAt = now;
    if (isShared(this.db)) {
      const db = replicaTables(this.db);
      const stale = db.deleteFrom("nonces").where("expires_at", "<", now - clockSlackMs);
      if (isDue) await stale.execute();
      const insert = db.insertInto("nonces").values({ key, expires_at: expiresAt });
      const result = await insert.onConflict((conflict) => conflict.doNothing()).executeTakeFirstOrThrow();
      return result.numInsertedOrUpdatedRows === 1n;
    }
    if (isDue) for (const [old, expires] of this.#seen) if (expires < now) this.#seen.delete(old);
    if (this.#seen.has(key)) return false;
    this.#seen.set(key, expiresAt);
    return true;
  }
}
