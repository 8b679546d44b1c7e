import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Migration, State } from "../../src/platform/state/state.js";
import { trackArtifactInserts } from "../records/migrations.js";
import { createStagedPieces } from "../store/schema.js";

/** What replicas tell each other. A hub on SQLite and its own disk leaves these empty. */
export type ReplicaTables = {
  /** `token` counts the holders. `expires_at` is by the database's clock. */
  leases: { name: string; holder: string; token: number; expires_at: number };
  nonces: { key: string; expires_at: number };
  /** Uploads that have been open for a while. */
  receptions: { spoke_id: string; nonce: string; activity: number; noted_at: number };

  /**
   * `store`: where the files that this state lists are. `migrated_from`: the digest of the state that it was copied
   * from. `scrub`: how far the scrub has come. `id`: the hub's, which every replica must have.
   */
  hub_facts: { name: "store" | "migrated_from" | "scrub" | "id"; value: string };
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
  await schema.createTable("hub_facts").addColumn("name", "text", key).addColumn("value", "text", required).execute();
};

type FactName = ReplicaTables["hub_facts"]["name"];

export async function hubFact(db: State, name: FactName): Promise<string | undefined> {
  return (await replicaTables(db).selectFrom("hub_facts").select("value").where("name", "=", name).executeTakeFirst())
    ?.value;
}

export async function setHubFact(db: State, name: FactName, value: string): Promise<void> {
  const insert = replicaTables(db).insertInto("hub_facts").values({ name, value });
  await insert.onConflict((conflict) => conflict.column("name").doUpdateSet({ value })).execute();
}

export async function forgetHubFact(db: State, name: FactName): Promise<void> {
  await replicaTables(db).deleteFrom("hub_facts").where("name", "=", name).execute();
}

/** Sets a fact unless it is set, and returns its value. */
export async function claimHubFact(db: State, name: FactName, value: string): Promise<string | undefined> {
  const insert = replicaTables(db).insertInto("hub_facts").values({ name, value });
  await insert.onConflict((conflict) => conflict.doNothing()).execute();
  return hubFact(db, name);
}
