// A rollup's table is kept in partitions: folders of the hub's own artifacts in which only the newest file counts.
import { clearDamage } from "../../records/damage.js";
import { isOfRollup } from "../../records/stored-form.js";
import { artifactView } from "../../records/views.js";
import { dropFile } from "./removal.js";
import type { CatalogDb } from "./schema.js";

export const partitionMark = "rollup=";

export const isPartition = (path: string): boolean => path.split("/")[2]?.startsWith(partitionMark) ?? false;

export interface PartitionFile {
  id: number;
  path: string;
  file_id: number;
  /** Why it cannot be read. */
  problem: string | null;
  retracted_at: number | null;
}

/** The partitions' artifacts under a prefix whose rows are in a table. */
export function filesUnder(db: CatalogDb, spoke: string, prefix: string): Promise<PartitionFile[]> {
  return db
    .selectFrom(artifactView)
    .innerJoin("catalog_artifacts as part", "part.artifact_id", "artifact.id")
    .innerJoin("catalog_files as file", "file.id", "part.file_id")
    .leftJoin("retractions", "retractions.artifact_id", "artifact.id")
    .select(["artifact.id", "path", "file.id as file_id", "problem", "retractions.at as retracted_at"])
    .where("artifact.spoke_id", "=", spoke)
    .where(isOfRollup)
    .where("path", ">", prefix)
    .where("path", "<", `${prefix}~`)
    .execute();
}

export async function replacedBy(
  db: CatalogDb,
  { id, spoke_id, path }: { id: number; spoke_id: string; path: string },
): ReturnType<typeof filesUnder> {
  return (await filesUnder(db, spoke_id, path.slice(0, path.lastIndexOf("/") + 1))).filter((older) => older.id < id);
}

/** Its rows have been computed anew, so damage to it is no loss any more. */
export async function dropReplaced(trx: CatalogDb, spoke: string, { id, file_id }: PartitionFile): Promise<void> {
  const damaged = await trx
    .selectFrom(artifactView)
    .selectAll()
    .where("id", "=", id)
    .where("damage", "is not", null)
    .execute();
  if (damaged.length > 0) await clearDamage(trx, spoke, damaged);
  await dropFile(trx, file_id);
}
