import { inChunks } from "../../../src/platform/state/state.js";
import { withEntries } from "../../records/ledger/entries.js";
import { runOf } from "../../records/ledger/runs.js";
import { artifactView } from "../../records/views.js";
import type { CatalogDb, CatalogTables } from "./schema.js";

export type Retraction = Omit<CatalogTables["retractions"], "artifact_id">;

export async function retract(trx: CatalogDb, artifacts: number[], why: Retraction): Promise<void> {
  for (const some of inChunks(artifacts.map((artifact_id) => ({ artifact_id, ...why })))) {
    await trx
      .insertInto("retractions")
      .values(some)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

export async function reinstate(trx: CatalogDb, artifacts: number[]): Promise<void> {
  for (const some of inChunks(artifacts))
    await trx.deleteFrom("retractions").where("artifact_id", "in", some).execute();
}

/** Retracts those of the new artifacts whose run was retracted before they came. */
export async function retractLateArrivals(trx: CatalogDb, artifacts: number[]): Promise<void> {
  const runs = await trx.selectFrom("retracted_runs").selectAll().execute();
  if (runs.length === 0) return;
  const declared = trx.selectFrom(artifactView).select(["id", "spoke_id", "epoch", "seq"]).where("id", "in", artifacts);
  for (const { id, spoke_id, entry } of await withEntries(trx, await declared.execute())) {
    const run = runOf({ entry });
    const why = runs.find((one) => one.run === run && one.spoke_id === spoke_id);
    if (why) await retract(trx, [id], { at: why.at, by: why.by, reason: why.reason });
  }
}

/** Decides what becomes of a run's artifacts that are still to arrive. With no `why`, they are shown. */
export async function setRunRetracted(
  trx: CatalogDb,
  key: { spoke_id: string; run: string },
  why?: Retraction,
): Promise<void> {
  await trx
    .deleteFrom("retracted_runs")
    .where((where) => where.and(key))
    .execute();
  if (why)
    await trx
      .insertInto("retracted_runs")
      .values({ ...key, ...why })
      .execute();
}
