import { inChunks } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import { artifactView, contestedIds } from "../../records/views.js";
import { selectMended } from "./damaged.js";
import type { CatalogDb } from "./schema.js";

export interface Arrival {
  id: number;
  spoke_id: string;
  path: string;
  size: number;
  sha256: string;
  location: string | null;
  damage: string | null;
}

/** Chooses tables by `database.table` in lower case. */
export type Wanted = (table: string) => boolean;

export function onlyTables(...names: string[]): Wanted {
  const folded = new Set(names.map(fold));
  return (table) => folded.has(table);
}

const pageRows = 5000;

// The return type is Kysely's builder, so it is left to inference.
function selectUnindexed(db: CatalogDb) {
  return db
    .selectFrom(artifactView)
    .leftJoin("catalog_artifacts", "artifact_id", "id")
    .where("artifact_id", "is", null)
    .where("state", "=", "held")
    .where("table_name", "is not", null);
}

async function add(db: CatalogDb, artifacts: { id: number; table_name: string | null }[]): Promise<void> {
  for (const some of inChunks(artifacts)) {
    await db
      .insertInto("catalog_queue")
      .values(some.map(({ id, table_name }) => ({ table_key: fold(table_name ?? ""), artifact_id: id })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** Queues what has arrived up to the ID `last`, copies that have won a conflict since, and files that are whole again. */
export async function fillQueue(db: CatalogDb, last: number): Promise<void> {
  const unindexed = (on: CatalogDb) => selectUnindexed(on).select(["id", "table_name"]);
  let done = (await db.selectFrom("catalog_progress").selectAll().executeTakeFirstOrThrow()).artifact_id;
  while (done < last) {
    const end = Math.min(last, done + pageRows);
    await db.transaction().execute(async (trx) => {
      await add(trx, await unindexed(trx).where("id", ">", done).where("id", "<=", end).execute());
      await trx.updateTable("catalog_progress").set({ artifact_id: end }).execute();
    });
    done = end;
  }
  await add(db, await unindexed(db).where("id", "in", contestedIds).execute());
  await add(db, await selectMended(db).select("table_name").execute());
}

/** The tables that have artifacts in the queue, up to the ID `last`. */
export async function queuedTables(db: CatalogDb, last: number): Promise<string[]> {
  const queued = db.selectFrom("catalog_queue").select("table_key").distinct();
  return (await queued.where("artifact_id", "<=", last).execute()).map(({ table_key }) => table_key);
}

export async function nextInQueue(db: CatalogDb, table: string, last: number, limit: number): Promise<Arrival[]> {
  return db
    .selectFrom("catalog_queue")
    .innerJoin(artifactView, "id", "artifact_id")
    .select(["id", "spoke_id", "path", "size", "sha256", "location", "damage"])
    .where("table_key", "=", table)
    .where("artifact_id", "<=", last)
    .orderBy("artifact_id")
    .limit(limit)
    .execute();
}

/** Takes artifacts off the queue, and says which still need indexing: another replica may have been quicker. */
export async function takeFromQueue(
  trx: CatalogDb,
  table: string,
  ids: number[],
): Promise<{ fresh: number[]; mended: number[] }> {
  const line = trx.deleteFrom("catalog_queue").where("table_key", "=", table);
  await line.where("artifact_id", "in", ids).execute();
  const fresh = await selectUnindexed(trx).select("id").where("id", "in", ids).execute();
  const mended = await selectMended(trx).where("id", "in", ids).execute();
  return { fresh: fresh.map(({ id }) => id), mended: mended.map(({ id }) => id) };
}
