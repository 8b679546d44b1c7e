// What keeps erased rows out of the tables when the bytes that they came in return.
import { inChunks } from "../../../src/platform/state/state.js";
import type { CatalogDb } from "./schema.js";

/** The `problem` of a file that is whole, and that no reader may have yet. */
export const withheldProblem = "it has come back with rows that were erased, and waits to be written without them";

/** Makes the files of withheld artifacts unreadable. True if there were any that were not. */
export async function withholdFiles(trx: CatalogDb): Promise<boolean> {
  const files = trx
    .selectFrom("erased_artifacts as mark")
    .innerJoin("catalog_artifacts as part", "part.artifact_id", "mark.artifact_id")
    .select("part.file_id")
    .where("mark.state", "=", "withheld");
  const update = trx.updateTable("catalog_files").set({ problem: withheldProblem }).where("problem", "is", null);
  return (await update.where("id", "in", files).executeTakeFirstOrThrow()).numUpdatedRows > 0n;
}

/** For artifacts that are asked for again, and so will come as their spoke wrote them. */
export async function withholdErased(trx: CatalogDb, artifacts: number[]): Promise<void> {
  for (const some of inChunks(artifacts))
    await trx.updateTable("erased_artifacts").set({ state: "withheld" }).where("artifact_id", "in", some).execute();
}
