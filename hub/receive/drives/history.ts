import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { BundleFormat } from "../../../protocol/bundle/layout.js";
import type { Migration, State } from "../../../src/platform/state/state.js";
import { isoTime } from "../../../src/platform/text/format.js";

/** One row for each bundle that was imported whole. */
export type ImportRow = {
  spoke_id: string;
  bundle_id: string;
  format: BundleFormat;
  /** By the spoke's clock. */
  created_at: number;
  imported_at: number;
  file_count: number;
  bytes_total: number;
  conflicts: number;
  /** JSON: the artifacts that the hub would not take, for writing the ack again. */
  refused: string;
  /** The folder that it was read from, or `upload by <token's name>`. */
  source: string;
};

export const imports = (db: State): Kysely<{ imports: ImportRow }> => db.withTables<{ imports: ImportRow }>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createImportTables: Migration = async ({ schema }) => {
  await schema
    .createTable("imports")
    .addColumn("spoke_id", "text", required)
    .addColumn("bundle_id", "text", required)
    .addColumn("format", "text", required)
    .addColumn("created_at", "bigint", required)
    .addColumn("imported_at", "bigint", required)
    .addColumn("file_count", "integer", required)
    .addColumn("bytes_total", "bigint", required)
    .addColumn("conflicts", "integer", required)
    .addColumn("refused", "text", required)
    .addColumn("source", "text", required)
    .addPrimaryKeyConstraint("imports_key", ["spoke_id", "bundle_id"])
    .execute();
};

export function importOf(db: State, spoke: string, bundle: string): Promise<ImportRow | undefined> {
  const rows = imports(db).selectFrom("imports").selectAll();
  return rows.where("spoke_id", "=", spoke).where("bundle_id", "=", bundle).executeTakeFirst();
}

export type ImportView = Omit<ImportRow, "refused" | "created_at" | "imported_at"> & {
  created_at?: string;
  imported_at?: string;
};

/** Newest first. */
export async function importHistory(
  db: State,
  { spoke, limit, offset }: { spoke?: string; limit: number; offset: number },
): Promise<{ bundles: ImportView[]; total: number }> {
  const all = imports(db)
    .selectFrom("imports")
    .where((row) => row.and({ spoke_id: spoke }));
  const { total } = await all.select(({ fn }) => fn.countAll<number>().as("total")).executeTakeFirstOrThrow();
  const page = all.selectAll().orderBy("imported_at", "desc").orderBy("bundle_id").limit(limit).offset(offset);
  const bundles = (await page.execute()).map(({ refused: _, ...row }) => ({
    ...row,
    created_at: isoTime(row.created_at),
    imported_at: isoTime(row.imported_at),
  }));
  return { bundles, total };
}
