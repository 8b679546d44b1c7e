import { Fault } from "../../../protocol/fault.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { Artifact } from "../../records/artifacts.js";
import { clearDamage, recordDamage } from "../../records/damage.js";
import { artifactView } from "../../records/views.js";
import { withdrawFile } from "../catalog/damaged.js";
import { withholdErased } from "../catalog/erased.js";
import type { CatalogDb } from "../catalog/schema.js";
import { merge, selectInputs, withLayouts } from "../compaction/merge.js";
import type { Engine } from "../engine.js";
import type { ListedFile } from "./files.js";

/** One transaction, while nothing is committed for the spoke and nobody reads the catalog. */
async function change(
  { node, catalog }: Engine,
  spoke: string,
  work: (trx: CatalogDb) => Promise<void>,
): Promise<void> {
  await node.committer.withSpokeLock(spoke, () => catalog.change(work));
  catalog.fallBehind();
}

/** The artifacts that have no other bytes on the hub than this file's. */
// The return type is Kysely's builder, so it is left to inference.
function dependents(db: CatalogDb, { kind, id, location }: ListedFile) {
  const wanted = db.selectFrom(artifactView).selectAll().where("state", "!=", "superseded");
  if (kind === "artifacts") return wanted.where("id", "=", id).where("location", "=", location);
  const parts = db.selectFrom("catalog_artifacts").select("artifact_id").where("file_id", "=", id);
  return wanted.where("id", "in", parts).where("location", "is", null);
}

/** Takes one spoke's damaged files out of the tables, and asks for their artifacts again. Returns how many those are. */
export async function markDamaged(engine: Engine, spoke: string, files: Map<ListedFile, string>): Promise<number> {
  const found: { problem: string; artifacts: Artifact[] }[] = [];
  await change(engine, spoke, async (trx) => {
    for (const [file, problem] of files) {
      const rows = await dependents(trx, file).where("damage", "is", null).execute();
      found.push({ problem, artifacts: rows });
      await withholdErased(
        trx,
        rows.map(({ id }) => id),
      );
      const read = trx
        .selectFrom("catalog_files")
        .select("id")
        .where(file.kind === "artifacts" ? "artifact_id" : "id", "=", file.id);
      const id = (await read.executeTakeFirst())?.id;
      if (id !== undefined && (rows.length > 0 || file.kind === "merged_files")) await withdrawFile(trx, id, problem);
    }
    await recordDamage(trx, spoke, found);
  });
  return found.flatMap(({ artifacts }) => artifacts).length;
}

async function clearDependents(trx: CatalogDb, file: ListedFile): Promise<void> {
  await clearDamage(trx, file.spoke_id, await dependents(trx, file).where("damage", "is not", null).execute());
}

/** For a damaged file that has its hash again, as after someone put it back from a backup. */
export async function markWhole(engine: Engine, file: ListedFile, lease: Lease): Promise<void> {
  const { db, node, catalog } = engine;
  if (file.kind === "artifacts") return change(engine, file.spoke_id, (trx) => clearDependents(trx, file));

  const replacedIn = (from: CatalogDb): Promise<{ id: number; spoke_id: string; path: string }[]> => {
    const parts = from.selectFrom("catalog_damaged").innerJoin(artifactView, "id", "artifact_id");
    return parts.select(["id", "spoke_id", "path"]).where("file_id", "=", file.id).where("replaced", "=", 1).execute();
  };
  const without = await replacedIn(db);
  async function readAgain(trx: CatalogDb, id: number): Promise<void> {
    if ((await replacedIn(trx)).length !== without.length) {
      throw new Fault("unavailable", "still_mending", `Rows of ${file.location} are arriving.`, "Try again.");
    }
    await clearDependents(trx, { ...file, id });
    await trx.updateTable("catalog_files").set({ problem: null }).where("id", "=", id).execute();
    const parts = await trx
      .deleteFrom("catalog_damaged")
      .where("file_id", "=", file.id)
      .returning("artifact_id")
      .execute();
    await catalog.noteChanges(
      trx,
      parts.map(({ artifact_id }) => artifact_id),
    );
  }
  if (without.length === 0) return change(engine, file.spoke_id, (trx) => readAgain(trx, file.id));

  // Some of its artifacts have come again meanwhile, and their rows must not count twice.
  const row = await selectInputs(db)
    .clearWhere()
    .select("file.table_id")
    .where("file.id", "=", file.id)
    .executeTakeFirstOrThrow();
  const table = await db
    .selectFrom("catalog_tables")
    .selectAll()
    .where("id", "=", row.table_id)
    .executeTakeFirstOrThrow();
  const inputs = await withLayouts(db, [row]);
  const options = { lease, keepOriginals: true, without, alongside: readAgain };
  const merged = await node.committer.withSpokeLock(file.spoke_id, () => merge(engine, table, inputs, options));
  if ("problems" in merged) node.log.warn(merged, "cannot take a restored file back into its table");
}
