import type { ColumnDefinitionBuilder } from "kysely";
import type { Migration } from "../../src/platform/state/state.js";

export type StagingTables = {
  /** The pieces of unfinished uploads that a bucket has. */
  staged_pieces: { spoke_id: string; upload: string; start: number; size: number; sha256: string; added_at: number };
};

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

/** Released as part of the first migration of `replicas`. */
export const createStagedPieces: Migration = async ({ schema }) => {
  await schema
    .createTable("staged_pieces")
    .addColumn("spoke_id", "text", required)
    .addColumn("upload", "text", required)
    .addColumn("start", "bigint", required)
    .addColumn("size", "bigint", required)
    .addColumn("sha256", "text", required)
    .addColumn("added_at", "bigint", required)
    .addPrimaryKeyConstraint("staged_pieces_key", ["spoke_id", "upload", "start", "sha256"])
    .execute();
};
