import { type ColumnDefinitionBuilder, type Kysely, type SqlBool, sql } from "kysely";
import type { Migration } from "../platform/state/state.js";

export const outboxStates = ["pending", "in_flight", "exported", "synced", "failed", "skipped"] as const;
export type OutboxState = (typeof outboxStates)[number];

/** One artifact's delivery. Times are Unix milliseconds by this node's clock. */
export type OutboxRow = {
  /** The ledger entry that declares it. */
  seq: number;
  path: string;
  sha256: string;
  size: number;
  state: OutboxState;
  /** An index into `priorities`: the lower, the sooner. */
  priority: number;
  /** The priority that its pipeline gave it. A rule in the settings overrides it. */
  own_priority: number | null;
  /** What "newest first" goes by: the hour in its path, else `created_at`. */
  partition_time: number;
  created_at: number;
  /** 1 for a file that this node wrote itself. Other bytes under its name are damage, not a new version. */
  generated: 0 | 1;
  /** The file's size and times when it was hashed. Null once the file is gone or replaced. */
  fingerprint: string | null;
  /** Deliveries that the hub answered and did not take. A failing link never counts. */
  attempts: number;
  /** Bytes that the hub is known to have. Null until the artifact is first offered. */
  bytes_sent: number | null;
  last_error: string | null;
  /** For a conflict, the content that the hub has on this path. */
  their_sha256: string | null;
  /** The bundle that last carried it. */
  bundle_id: string | null;
  exported_at: number | null;
  synced_at: number | null;
};

export type DeliveryTables = {
  outbox: OutboxRow;
  /** Small JSON values by name. */
  facts: { name: string; value: string };
};
export type DeliveryDb = Kysely<DeliveryTables>;

/** Written as literals, since a partial index serves only a query that repeats its condition. */
export const awaitingDelivery = sql<SqlBool>`state in ('pending', 'exported')`;

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createDeliveryTables: Migration = async ({ schema }) => {
  await schema
    .createTable("outbox")
    .addColumn("seq", "integer", (column) => column.primaryKey())
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("size", "bigint", required)
    .addColumn("state", "text", required)
    .addColumn("priority", "integer", required)
    .addColumn("own_priority", "integer")
    .addColumn("partition_time", "bigint", required)
    .addColumn("created_at", "bigint", required)
    .addColumn("generated", "integer", required)
    .addColumn("fingerprint", "text")
    .addColumn("attempts", "integer", required)
    .addColumn("bytes_sent", "bigint")
    .addColumn("last_error", "text")
    .addColumn("their_sha256", "text")
    .addColumn("bundle_id", "text")
    .addColumn("exported_at", "bigint")
    .addColumn("synced_at", "bigint")
    .execute();
  await schema.createIndex("outbox_by_path").on("outbox").column("path").execute();
  await schema.createIndex("outbox_by_state").on("outbox").column("state").execute();
  await schema
    .createIndex("outbox_queue")
    .on("outbox")
    .columns(["priority", "partition_time desc", "seq desc"])
    .where(awaitingDelivery)
    .execute();
  await schema
    .createTable("facts")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("value", "text", required)
    .execute();
};
