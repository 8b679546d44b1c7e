import { inChunks } from "../../../src/platform/state/state.js";
import { releaseOriginals } from "../../records/artifacts.js";
import type { CatalogDb } from "./schema.js";

/** Lists files to be deleted once no reader needs them. */
export async function discard(trx: CatalogDb, locations: string[]): Promise<void> {
  for (const some of inChunks(locations.map((location) => ({ location })))) {
    await trx
      .insertInto("catalog_garbage")
      .values(some)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** Lets go of artifacts' own files. */
export async function discardOriginals(trx: CatalogDb, artifacts: number[]): Promise<void> {
  await discard(trx, await releaseOriginals(trx, artifacts));
}

/** Takes artifacts' rows out of their table for good. The hub still knows that it had them. */
export async function dropArtifacts(trx: CatalogDb, artifacts: number[]): Promise<void> {
  await discardOriginals(trx, artifacts);
  for (const some of inChunks(artifacts)) {
    await trx.updateTable("catalog_artifacts").set({ file_id: null }).where("artifact_id", "in", some).execute();
  }
}

export async function dropFile(trx: CatalogDb, file: number): Promise<void> {
  const parts = await trx.selectFrom("catalog_artifacts").select("artifact_id").where("file_id", "=", file).execute();
  await dropArtifacts(
    trx,
    parts.map(({ artifact_id }) => artifact_id),
  );
  await trx.deleteFrom("catalog_damaged").where("file_id", "=", file).execute();
  const gone = await trx.deleteFrom("catalog_files").where("id", "=", file).returning("location").execute();
  await discard(
    trx,
    gone.flatMap(({ location }) => location ?? []),
  );
}
