// A rollup's table is kept in partitions: folders of the hub's own artifacts in which only the newest file counts.
import { isOfRollup } from "../../records/stored-form.js";
import { artifactView } from "../../records/views.js";
import type { CatalogDb } from "./schema.js";

export const partitionMark = "rollup=";

export const isPartition = (path: string): boolean => path.split("/")[2]?.startsWith(partitionMark) ?? false;

/** The partitions' artifacts under a prefix whose rows are in a table. */
export function filesUnder(
  db: CatalogDb,
  spoke: string,
  prefix: string,
): Promise<{ id: number; path: string; file_id: number }[]> {
  return db
    .selectFrom(artifactView)
    .innerJoin("catalog_artifacts", "artifact_id", "id")
    .select(["id", "path", "file_id"])
    .where("spoke_id", "=", spoke)
    .where(isOfRollup)
    .where("path", ">", prefix)
    .where("path", "<", `${prefix}~`)
    .where("file_id", "is not", null)
    .$narrowType<{ file_id: number }>()
    .execute();
}

export async function replacedBy(
  db: CatalogDb,
  { id, spoke_id, path }: { id: number; spoke_id: string; path: string },
): ReturnType<typeof filesUnder> {
  return (await filesUnder(db, spoke_id, path.slice(0, path.lastIndexOf("/") + 1))).filter((older) => older.id < id);
}
