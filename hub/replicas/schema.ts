import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Migration, State } from "../../src/platform/state/state.js";
import { trackArtifactInserts } from "../records/migrations.js";
import { createHubFacts, createStagedPieces } from "../store/schema.js";

/** What replicas tell each other. A hub on SQLite and its own disk leaves these empty. */
export type ReplicaTables = {
  /** `token` counts the holders. `expires_at` is by the database's clock. */
  leases: { name: string; holder: string; token: number; expires_at: number };
  nonces: { key: string; expires_at: number };
  /** Uploads that have been open for a while. */
  receptions: { spoke_id: string; nonce: string; activity: number; noted_at: number };
};

export const replicaTables = (db: State): Kysely<ReplicaTables> => db.withTables<ReplicaTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createReplicaTables: Migration = async (db) => {
  const { schema } = db;
  await schema
    .createTable("leases")
    .addColumn("name", "text", key)
    .addColumn("holder", "text", required)
    .addColumn("token", "bigint", required)
    .addColumn("expires_at", "bigint", required)
    .execute();
  await trackArtifactInserts(db);
  await schema
    .createTable("nonces")
    .addColumn("key", "text", key)
    .addColumn("expires_at", "bigint", required)
    .execute();
  await schema
    .createTable("receptions")
    .addColumn("spoke_id", "text", required)
    .addColumn("nonce", "text", required)
    .addColumn("activity", "bigint", required)
    .addColumn("noted_at", "bigint", required)
    .addPrimaryKeyConstraint("receptions_key", ["spoke_id", "nonce"])
    .execute();
  await createStagedPieces(db);
  await createHubFacts(db);
};
