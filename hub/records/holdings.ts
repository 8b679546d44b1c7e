import { bytesOf } from "../../src/platform/storage/storage.js";
import type { Db } from "./db.js";
import type { RecordTables } from "./schema.js";
import { recordTables } from "./schema.js";

/** Keeps a spoke's running totals in step with the held artifacts that it gains or, with `sign` -1, no longer has. */
export async function addHoldings(
  trx: Db,
  spoke: string,
  copies: Pick<RecordTables["artifacts"], "size" | "state">[],
  sign = 1,
): Promise<void> {
  const rows = copies.filter(({ state }) => state === "held");
  if (rows.length === 0) return;
  const [artifacts, bytes] = [sign * rows.length, sign * bytesOf(rows)];
  await recordTables(trx)
    .insertInto("holdings")
    .values({ spoke_id: spoke, artifacts, bytes })
    .onConflict((conflict) =>
      conflict.column("spoke_id").doUpdateSet((row) => ({
        artifacts: row("holdings.artifacts", "+", artifacts),
        bytes: row("holdings.bytes", "+", bytes),
      })),
    )
    .execute();
}

/** The spokes that have delivered, removed ones and the hub itself among them. */
export async function listHolders(db: Db): Promise<string[]> {
  return (await recordTables(db).selectFrom("holdings").select("spoke_id").execute()).map(({ spoke_id }) => spoke_id);
}

export async function isHolder(db: Db, spoke: string): Promise<boolean> {
  return !!(await recordTables(db)
    .selectFrom("holdings")
    .select("spoke_id")
    .where("spoke_id", "=", spoke)
    .executeTakeFirst());
}

export async function heldBytes(db: Db): Promise<number> {
  const total = recordTables(db)
    .selectFrom("holdings")
    .select(({ fn }) => fn.sum<number | null>("bytes").as("bytes"));
  return (await total.executeTakeFirstOrThrow()).bytes ?? 0;
}
