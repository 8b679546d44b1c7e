import type { ColumnDefinitionBuilder } from "kysely";
import type { Migration } from "../../src/platform/state/state.js";

export type StoreTables = {
  /** The pieces of unfinished uploads that a bucket has. */
  staged_pieces: { spoke_id: string; upload: string; start: number; size: number; sha256: string; added_at: number };
  /**
   * `store`: where the files that this state lists are. `migrated_from`: the digest of the state that it was copied
   * from. `scrub`: how far the scrub has come. `id`: the hub's, which every replica must have.
   */
  hub_facts: { name: "store" | "migrated_from" | "scrub" | "id"; value: string };
};

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

// Both were released within the first migration of `replicas`, which still calls them.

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

export const createHubFacts: Migration = async ({ schema }) => {
  await schema
    .createTable("hub_facts")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("value", "text", required)
    .execute();
};
