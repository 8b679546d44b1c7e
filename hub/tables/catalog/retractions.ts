import { rerunOfPath } from "../../../protocol/reruns.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { withEntries } from "../../records/ledger/entries.js";
import { runOf } from "../../records/ledger/runs.js";
import { shownClaims } from "../../records/reruns/reruns.js";
import { artifactView } from "../../records/views.js";
import type { CatalogDb, CatalogTables } from "./schema.js";

export type Retraction = Omit<CatalogTables["retractions"], "artifact_id" | "rerun">;
type Named = { id: number; spoke_id: string; path: string };

export async function retract(trx: CatalogDb, artifacts: number[], why: Retraction): Promise<void> {
  for (const some of inChunks(artifacts.map((artifact_id) => ({ artifact_id, ...why })))) {
    await trx
      .insertInto("retractions")
      .values(some)
      // A person's retraction outlasts a rerun's.
      .onConflict((conflict) =>
        conflict
          .column("artifact_id")
          .doUpdateSet({ ...why, rerun: null })
          .where("retractions.rerun", "is not", null),
      )
      .execute();
  }
}

const named = (db: CatalogDb, ids: number[]): Promise<Named[]> =>
  db.selectFrom(artifactView).select(["id", "spoke_id", "path"]).where("id", "in", ids).execute();

/** Takes back people's retractions. What a rerun hides stays hidden, or its rows would be there twice. */
export async function reinstate(trx: CatalogDb, artifacts: number[], now: number): Promise<void> {
  for (const some of inChunks(artifacts)) {
    await trx.deleteFrom("retractions").where("artifact_id", "in", some).where("rerun", "is", null).execute();
    await retractForReruns(trx, await named(trx, some), now);
  }
}

/** Of those that a rerun hides, the rerun's ID. */
export async function hiddenByReruns(db: CatalogDb, artifacts: number[]): Promise<Map<number, string>> {
  const hidden = new Map<number, string>();
  for (const some of inChunks(artifacts)) {
    for (const { artifact_id, rerun } of await db
      .selectFrom("retractions")
      .selectAll()
      .where("artifact_id", "in", some)
      .execute())
      if (rerun !== null) hidden.set(artifact_id, rerun);
  }
  return hidden;
}

/**
 * Hides just those of the artifacts that a shown rerun replaces, or that a rerun made which is not shown. That depends
 * on no order of events. Returns those that came or went.
 */
export async function retractForReruns(trx: CatalogDb, artifacts: Named[], now: number): Promise<number[]> {
  const hidden = new Map<number, CatalogTables["retractions"]>();
  for (const spoke of new Set(artifacts.map(({ spoke_id }) => spoke_id))) {
    const own = artifacts.filter(({ spoke_id }) => spoke_id === spoke);
    const claims = await shownClaims(
      trx,
      spoke,
      own.map(({ path }) => path),
    );
    const replaced = new Map(claims.filter(({ role }) => role === "replaces").map((claim) => [claim.path, claim]));
    const added = new Set(claims.filter(({ role }) => role === "adds").map(({ path }) => path));
    for (const { id: artifact_id, path } of own) {
      const [claim, maker] = [replaced.get(path), added.has(path) ? undefined : rerunOfPath(path)];
      const rerun = claim?.rerun ?? maker;
      const reason = claim ? `Replaced by rerun ${rerun}.` : `Made by rerun ${rerun}, which is not in force.`;
      if (rerun)
        hidden.set(artifact_id, { artifact_id, at: Math.floor(now), by: claim?.decided_by ?? "", reason, rerun });
    }
  }
  const ids = [0, ...artifacts.map(({ id }) => id)];
  const gone = trx.deleteFrom("retractions").where("artifact_id", "in", ids).where("rerun", "is not", null);
  const changed = new Set((await gone.returning("artifact_id").execute()).map(({ artifact_id }) => artifact_id));
  for (const some of inChunks([...hidden.values()])) {
    const insert = trx
      .insertInto("retractions")
      .values(some)
      .onConflict((conflict) => conflict.doNothing());
    for (const { artifact_id } of await insert.returning("artifact_id").execute())
      if (!changed.delete(artifact_id)) changed.add(artifact_id);
  }
  return [...changed];
}

/** Retracts those of the new artifacts whose run was retracted before they came, and those that a rerun hides. */
export async function retractLateArrivals(trx: CatalogDb, artifacts: number[], now: number): Promise<void> {
  await retractForReruns(trx, await named(trx, artifacts), now);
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
