// The hub's record of each erasure, and of the artifacts that it bears on.
import { type Selectable, sql } from "kysely";
import { inChunks } from "../../../src/platform/state/state.js";
import type { RowRule } from "../../../src/sql/files/matching.js";
import { artifactView } from "../../records/views.js";
import { withheldProblem } from "../catalog/erased.js";
import type { CatalogDb, CatalogTables } from "../catalog/schema.js";

export type Erasure = Selectable<CatalogTables["erasures"]>;
type Mark = CatalogTables["erased_artifacts"];

export function addErasure(trx: CatalogDb, at: number, plan: object): Promise<Erasure> {
  const row = { at, plan: JSON.stringify(plan), stage: "rows" as const, stage_at: at };
  return trx.insertInto("erasures").values(row).returningAll().executeTakeFirstOrThrow();
}

export async function setStage(db: CatalogDb, id: number, stage: Erasure["stage"], stage_at: number): Promise<void> {
  await db.updateTable("erasures").set({ stage, stage_at }).where("id", "=", id).execute();
}

export const findErasure = (db: CatalogDb, id: number): Promise<Erasure> =>
  db.selectFrom("erasures").selectAll().where("id", "=", id).executeTakeFirstOrThrow();

/** The marks whose rows are still in a file, with that file. */
// The return type is Kysely's builder, so it is left to inference.
export function selectOpenMarks(db: CatalogDb) {
  return db
    .selectFrom("erased_artifacts as mark")
    .innerJoin("catalog_artifacts as part", "part.artifact_id", "mark.artifact_id")
    .innerJoin("catalog_files as file", "file.id", "part.file_id")
    .where("mark.state", "in", ["due", "withheld"]);
}

/** Those that have work left, which a file that has come back gives to one that was done. */
export function unfinishedErasures(db: CatalogDb): Promise<Erasure[]> {
  const returned = selectOpenMarks(db).select("mark.erasure_id").where("file.problem", "=", withheldProblem);
  return db
    .selectFrom("erasures")
    .selectAll()
    .where((row) => row.or([row("stage", "!=", "done"), row("id", "in", returned)]))
    .orderBy("id")
    .execute();
}

/** It changes whenever an erasure moves on. Null if there has been none. */
export async function lastMove(db: CatalogDb): Promise<number | null> {
  const total = db.selectFrom("erasures").select(({ fn }) => fn.sum<number | null>("stage_at").as("sum"));
  return (await total.executeTakeFirstOrThrow()).sum;
}

export async function saveRule(trx: CatalogDb, erasure_id: number, table_id: number, rule: RowRule): Promise<void> {
  await trx
    .insertInto("erasure_rules")
    .values({ erasure_id, table_id, rule: JSON.stringify(rule) })
    .execute();
}

/** By table. */
export async function rulesOf(db: CatalogDb, erasure: number): Promise<Map<number, RowRule>> {
  const rows = await db.selectFrom("erasure_rules").selectAll().where("erasure_id", "=", erasure).execute();
  return new Map(rows.map(({ table_id, rule }) => [table_id, JSON.parse(rule)]));
}

/** A mark keeps the most rows that it has counted, since a file that was written without them has none. */
export async function mark(
  trx: CatalogDb,
  erasure_id: number,
  state: Mark["state"],
  parts: { id: number; erased: number }[],
): Promise<void> {
  const rows = sql<number>`case when excluded.rows > erased_artifacts.rows then excluded.rows else erased_artifacts.rows end`;
  for (const some of inChunks(parts)) {
    await trx
      .insertInto("erased_artifacts")
      .values(some.map(({ id, erased }) => ({ artifact_id: id, erasure_id, state, rows: erased })))
      .onConflict((conflict) => conflict.columns(["artifact_id", "erasure_id"]).doUpdateSet({ state, rows }))
      .execute();
  }
}

/** The hashes of a node's artifacts that an erasure has taken rows from, each with how many it has left. */
export async function rowsLeftByHash(db: CatalogDb, erasure: number, spoke: string): Promise<Map<string, number>> {
  const rows = await db
    .selectFrom("erased_artifacts as mark")
    .innerJoin("catalog_artifacts as part", "part.artifact_id", "mark.artifact_id")
    .innerJoin(artifactView, "artifact.id", "mark.artifact_id")
    .select(["sha256", "part.rows"])
    .where((row) => row.and({ erasure_id: erasure, spoke_id: spoke, "mark.state": "done" }))
    .execute();
  return new Map(rows.map(({ sha256, rows }) => [sha256, rows]));
}
