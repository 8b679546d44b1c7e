import { bytesOf } from "../../src/platform/storage/storage.js";
import type { HubDb } from "../records/schema.js";

/** Keeps a spoke's running totals in step with the artifacts that it gains or, with `sign` -1, no longer has. */
export async function addHoldings(trx: HubDb, spoke: string, rows: { size: number }[], sign = 1): Promise<void> {
  if (rows.length === 0) return;
  const [artifacts, bytes] = [sign * rows.length, sign * bytesOf(rows)];
  await trx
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
