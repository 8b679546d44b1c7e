// A copy in conflict is in no table, so the catalog learns what is in it only when an erasure must know.
import { fold } from "../../../src/sql/quote.js";
import { artifactView, notHeldIds } from "../../records/views.js";
import { findingsOf } from "../catalog/catalog.js";
import { withheldProblem } from "../catalog/erased.js";
import { dropFile } from "../catalog/removal.js";
import { retractLateArrivals } from "../catalog/retractions.js";
import type { CatalogDb } from "../catalog/schema.js";
import { SchemaWriter } from "../catalog/tables.js";
import type { Engine } from "../engine.js";

// The return type is Kysely's builder, so it is left to inference.
function selectUnread(db: CatalogDb) {
  return db
    .selectFrom(artifactView)
    .leftJoin("catalog_artifacts as part", "part.artifact_id", "artifact.id")
    .leftJoin("catalog_files as file", "file.id", "part.file_id")
    .select(["artifact.id", "artifact.spoke_id", "path", "table_name", "artifact.location", "artifact.sha256"])
    .select(["artifact.size", "damage", "part.file_id"])
    .where("artifact.id", "in", notHeldIds)
    .where("table_name", "is not", null)
    .where("artifact.location", "is not", null)
    .where(({ or, and, eb }) =>
      or([
        eb("part.artifact_id", "is", null),
        and([eb("file.problem", "!=", withheldProblem), eb("damage", "is", null)]),
      ]),
    )
    .$narrowType<{ location: string; table_name: string }>();
}

/**
 * Gives the catalog the copies that it has not read, where they stay hidden: those of some tables, or else those that
 * an erasure waits for.
 */
export async function enterCopies({ db, node, pool, catalog }: Engine, tables?: string[]): Promise<void> {
  const awaited = db.selectFrom("erased_artifacts").select("artifact_id").where("state", "=", "withheld");
  const unread = tables ? selectUnread(db) : selectUnread(db).where("artifact.id", "in", awaited);
  const wanted = tables && new Set(tables.map(fold));
  for (const { id, spoke_id, path, table_name, location, sha256, size, damage } of await unread.execute()) {
    if (wanted?.has(fold(table_name)) === false) continue;
    const { store, system } = node;
    const seen = damage
      ? { problem: damage }
      : await pool.inspectFully(await store.localFile(location), { sha256, size, layout_id: null }, system.clock);
    await catalog.change(async (trx) => {
      const before = await selectUnread(trx).where("artifact.id", "=", id).executeTakeFirst();
      if (!before) return;
      await trx.deleteFrom("catalog_artifacts").where("artifact_id", "=", id).execute();
      const others = trx.selectFrom("catalog_artifacts").select("file_id").where("file_id", "=", before.file_id);
      if (before.file_id !== null && !(await others.limit(1).executeTakeFirst())) await dropFile(trx, before.file_id);
      const writer = new SchemaWriter(trx);
      const table_id = await writer.table(path);
      const found = await findingsOf(writer, table_id, seen);
      const part = await trx
        .insertInto("catalog_files")
        .values({ tier: 0, ...found, table_id, spoke_id, artifact_id: id, size, added_at: system.clock.now() })
        .returning(["id as file_id", "rows", "min_time", "max_time", "layout_id"])
        .executeTakeFirstOrThrow();
      await trx
        .insertInto("catalog_artifacts")
        .values({ ...part, artifact_id: id })
        .execute();
      await retractLateArrivals(trx, [id], system.clock.now());
    });
  }
}
