import { sql } from "kysely";
import { artifactView } from "../../records/views.js";
import { dropFile } from "./removal.js";
import type { CatalogDb } from "./schema.js";

/** Takes a file out of its table's answers, and notes whose rows must be found elsewhere. */
export async function withdrawFile(trx: CatalogDb, file_id: number, problem: string): Promise<void> {
  await trx.updateTable("catalog_files").set({ problem }).where("id", "=", file_id).execute();
  const parts = trx
    .selectFrom("catalog_artifacts")
    .innerJoin(artifactView, "artifact.id", "artifact_id")
    .select(["file_id", "artifact_id", sql.lit(0).as("replaced")])
    .where("file_id", "=", file_id)
    .where("state", "=", "held");
  await trx
    .insertInto("catalog_damaged")
    .columns(["file_id", "artifact_id", "replaced"])
    .expression(parts)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** The artifacts in damaged files that have a whole file of their own. */
// The return type is Kysely's builder, so it is left to inference.
export function selectMended(db: CatalogDb) {
  return db
    .selectFrom(artifactView)
    .select(["id", "spoke_id", "path", "size", "sha256", "location"])
    .where("id", "in", db.selectFrom("catalog_damaged").select("artifact_id").where("replaced", "=", 0))
    .where("damage", "is", null)
    .where("location", "is not", null);
}

/** Frees artifacts to be indexed anew. A damaged file goes once none of its rows is needed. */
export async function leaveDamagedFiles(trx: CatalogDb, artifacts: number[]): Promise<void> {
  await trx.deleteFrom("catalog_artifacts").where("artifact_id", "in", artifacts).execute();
  await trx.updateTable("catalog_damaged").set({ replaced: 1 }).where("artifact_id", "in", artifacts).execute();
  const files = trx.selectFrom("catalog_damaged").select("file_id").groupBy("file_id");
  for (const { file_id } of await files.having(({ fn }) => fn.min("replaced"), "=", 1).execute()) {
    await dropFile(trx, file_id);
  }
}
