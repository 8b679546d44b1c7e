import type { ColumnDefinitionBuilder } from "kysely";
import { sql } from "kysely";
import { trackInserts } from "../../src/platform/state/dialect.js";
import type { Migration } from "../../src/platform/state/state.js";

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createArtifacts: Migration = async ({ schema }) => {
  await schema
    .createTable("artifacts")
    .addColumn("id", "integer", key)
    .addColumn("spoke_id", "text", required)
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("size", "bigint", required)
    .addColumn("table_name", "text")
    .addColumn("state", "text", required)
    .addColumn("location", "text")
    .addColumn("damage", "text")
    .addColumn("route", "text", required)
    .addColumn("received_at", "bigint", required)
    .addColumn("epoch", "text")
    .addColumn("seq", "bigint")
    .addUniqueConstraint("artifacts_identity", ["spoke_id", "path", "sha256"])
    .execute();
  await schema
    .createIndex("artifacts_path_owner")
    .on("artifacts")
    .columns(["spoke_id", "path"])
    .unique()
    .where(sql.ref("state"), "=", "held")
    .execute();
  await schema
    .createIndex("artifacts_damaged")
    .on("artifacts")
    .column("id")
    .where(sql.ref("damage"), "is not", null)
    .execute();
  await schema
    .createTable("holdings")
    .addColumn("spoke_id", "text", key)
    .addColumn("artifacts", "bigint", required)
    .addColumn("bytes", "bigint", required)
    .execute();
};

export const createLedgers: Migration = async ({ schema }) => {
  const inEpoch = (name: string): ReturnType<typeof schema.createTable<string>> =>
    schema.createTable(name).addColumn("spoke_id", "text", required).addColumn("epoch", "text", required);
  const keyed = (...more: string[]): never[] => ["spoke_id", "epoch", ...more] as never[];
  await inEpoch("epochs")
    .addColumn("public_key", "text", required)
    .addColumn("head_seq", "bigint", required)
    .addColumn("entries", "text", required)
    .addColumn("settled", "text", required)
    .addColumn("superseded", "integer", required)
    .addColumn("abandoned", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("pruned", "text", (column) => column.notNull().defaultTo("[]"))
    .addColumn("grew_at", "bigint", (column) => column.notNull().defaultTo(0))
    .addPrimaryKeyConstraint("epochs_key", keyed())
    .execute();
  await inEpoch("forks")
    .addColumn("parent", "text", required)
    .addColumn("cause", "text", required)
    .addColumn("seq", "bigint", required)
    .addColumn("shared", "bigint", required)
    .addColumn("seen_at", "bigint", required)
    .addColumn("dismissed", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("rereads", "text", (column) => column.notNull().defaultTo("[]"))
    .addColumn("twins", "integer", (column) => column.notNull().defaultTo(0))
    .addPrimaryKeyConstraint("forks_key", keyed("parent"))
    .execute();
  await inEpoch("segments")
    .addColumn("first", "bigint", required)
    .addColumn("last", "bigint", required)
    .addColumn("previous", "text", required)
    .addColumn("signature", "text", required)
    .addPrimaryKeyConstraint("segments_key", keyed("first", "last"))
    .execute();
  await inEpoch("entries")
    .addColumn("seq", "bigint", required)
    .addColumn("kind", "text", required)
    .addColumn("text", "text", required)
    .addColumn("hash", "text", required)
    .addPrimaryKeyConstraint("entries_key", keyed("seq"))
    .execute();
  await inEpoch("gaps")
    .addColumn("seq", "bigint", required)
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("size", "bigint", required)
    .addColumn("table_name", "text")
    .addColumn("at", "bigint", required)
    .addColumn("state", "text", required)
    .addColumn("reason", "text")
    .addPrimaryKeyConstraint("gaps_key", keyed("seq"))
    .execute();
  await schema.createIndex("gaps_by_path").on("gaps").columns(["spoke_id", "path"]).execute();
};

// These three were released within the migrations of `catalog`, `deploying` and `replicas`, which still call them.

export const indexForTables: Migration = async ({ schema }) => {
  await schema
    .createIndex("artifacts_not_held")
    .on("artifacts")
    .column("id")
    .where(sql.ref("state"), "!=", "held")
    .execute();
  await schema.createIndex("gaps_by_table").on("gaps").expression(sql`lower(table_name), spoke_id, state`).execute();
};

export const indexDeployReports: Migration = async ({ schema }) => {
  await schema
    .createIndex("entries_of_deploys")
    .on("entries")
    .column("spoke_id")
    .where(sql.ref("kind"), "=", "deploy")
    .execute();
};

export const trackArtifactInserts: Migration = (db) => trackInserts(db, "artifacts");
