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

/** A rerun reads erased rows from their source again, so its artifacts take over the erasures of those that they replace. */
export async function carryErasures(trx: CatalogDb, from: number[], to: number[]): Promise<void> {
  const erasures = new Set<number>();
  for (const some of inChunks(from)) {
    const marks = trx.selectFrom("erased_artifacts").select("erasure_id").distinct().where("artifact_id", "in", some);
    for (const { erasure_id } of await marks.execute()) erasures.add(erasure_id);
  }
  for (const some of erasures.size > 0 ? inChunks(to) : []) {
    const marks = await trx
      .selectFrom("catalog_artifacts as part")
      .innerJoin("catalog_files as file", "file.id", "part.file_id")
      .innerJoin("erasure_rules as rule", "rule.table_id", "file.table_id")
      .select(["part.artifact_id", "rule.erasure_id"])
      .where("part.artifact_id", "in", some)
      .where("rule.erasure_id", "in", [...erasures])
      .execute();
    for (const rows of inChunks(marks.map((mark) => ({ ...mark, state: "withheld" as const, rows: 0 })))) {
      await trx
        .insertInto("erased_artifacts")
        .values(rows)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    }
  }
}
