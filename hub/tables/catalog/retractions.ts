import { sql } from "kysely";
import { inChunks } from "../../../src/platform/state/state.js";
import type { CatalogDb, CatalogTables } from "./schema.js";

export type Retraction = Omit<CatalogTables["retractions"], "artifact_id">;

/** Artifacts with the text of the ledger entry that declared them. */
// The return type is Kysely's builder, so it is left to inference.
function declared(db: CatalogDb) {
  return db
    .selectFrom("artifacts")
    .innerJoin("entries", (join) =>
      join
        .onRef("entries.spoke_id", "=", "artifacts.spoke_id")
        .onRef("entries.epoch", "=", "artifacts.epoch")
        .onRef("entries.seq", "=", "artifacts.seq"),
    )
    .select(["artifacts.id", "artifacts.spoke_id", "entries.text"]);
}

export async function artifactsOfRun(db: CatalogDb, run: string): Promise<{ id: number; spoke_id: string }[]> {
  const rows = await declared(db)
    .where(sql<boolean>`replace(text, ${JSON.stringify(run)}, '') != text`)
    .execute();
  return rows.filter(({ text }) => JSON.parse(text).run === run);
}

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
  for (const { id, spoke_id, text } of await declared(trx).where("artifacts.id", "in", artifacts).execute()) {
    const { run } = JSON.parse(text);
    const why = runs.find((one) => one.run === run && one.spoke_id === spoke_id);
    if (why) await retract(trx, [id], { at: why.at, by: why.by, reason: why.reason });
  }
}
