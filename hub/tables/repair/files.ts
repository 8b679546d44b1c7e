import { fileProblem } from "../../../src/platform/system/hash-file.js";
import { artifactView } from "../../records/views.js";
import type { StoredFile } from "../../store/store.js";
import type { CatalogDb } from "../catalog/schema.js";
import type { Engine } from "../engine.js";

/** A file in the store: an artifact's own, or one that compaction made. `id` is its row's. */
export interface ListedFile extends StoredFile {
  kind: "artifacts" | "merged_files";
  id: number;
  spoke_id: string;
  /** What was found wrong with it before. */
  damage: string | null;
}

export const listedKinds = ["artifacts", "merged_files"] as const;

// The return type is Kysely's builder, so it is left to inference.
export function selectListed(db: CatalogDb, kind: ListedFile["kind"]) {
  const common = ["id", "spoke_id", "location", "sha256", "size"] as const;
  const files =
    kind === "artifacts"
      ? db
          .selectFrom(artifactView)
          .select([...common, "damage"])
          .$castTo<Omit<ListedFile, "kind">>()
      : db
          .selectFrom("catalog_files")
          .select([...common, "problem as damage"])
          .$castTo<Omit<ListedFile, "kind">>();
  return db.selectFrom(files.as("kept")).where("location", "is not", null);
}

/** The next hundred files of a kind. */
export async function listedAfter(db: CatalogDb, kind: ListedFile["kind"], id: number): Promise<ListedFile[]> {
  const rows = await selectListed(db, kind).selectAll().where("id", ">", id).orderBy("id").limit(100).execute();
  return rows.map((row) => ({ ...row, kind }));
}

export async function listedBytes(db: CatalogDb): Promise<number> {
  let bytes = 0;
  for (const kind of listedKinds) {
    const total = selectListed(db, kind).select(({ fn }) => fn.sum<number | null>("size").as("bytes"));
    bytes += (await total.executeTakeFirstOrThrow()).bytes ?? 0;
  }
  return bytes;
}

/** What is wrong with a file, if anything is. A store that is away throws instead. */
export async function problemOf(
  { node, db }: Engine,
  file: ListedFile,
  onBytes?: (count: number) => void,
): Promise<string | undefined> {
  const problem = await fileProblem(await node.store.localFile(file.location), file.sha256, onBytes);
  // Compaction may have taken the file since it was listed.
  const listed = selectListed(db, file.kind)
    .select("id")
    .where("id", "=", file.id)
    .where("location", "=", file.location);
  return problem && (await listed.executeTakeFirst()) ? problem : undefined;
}
