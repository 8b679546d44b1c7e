import type { Kysely } from "kysely";
import { type State, since } from "../platform/state/state.js";

export type IngestTables = {
  /** Segments whose rows are artifacts, and whose files may not be gone yet. */
  ingest_flushed: { segment: string };
  /** The latest idempotency keys. They are counted out and not timed out, since a clock may jump. */
  ingest_keys: { id: string; digest: string; number: number };
  /** Every column that has been written, for the limits on tables and columns. */
  ingest_columns: { table_name: string; name: string };
  /** What each broker's session is subscribed to, so that a topic which leaves the settings can be dropped. */
  mqtt_topics: { session: string; topic: string };
  /** When each session was last known to be connected, and how many of its messages are in quarantine. */
  mqtt_sessions: { session: string; connected_at: number; quarantined: number };
  /** What each session knows of a Sparkplug edge node or device, as JSON. */
  sparkplug_senders: { session: string; name: string; state: string };
};
export type IngestDb = Kysely<IngestTables>;

export async function createIngestTables({ schema }: State): Promise<void> {
  await schema
    .createTable("ingest_flushed")
    .addColumn("segment", "text", (column) => column.primaryKey())
    .execute();
  await schema
    .createTable("ingest_keys")
    .addColumn("number", "bigint", (column) => column.primaryKey())
    .addColumn("id", "text", (column) => column.notNull().unique())
    .addColumn("digest", "text", (column) => column.notNull())
    .execute();
  for (const [table, first, second] of [
    ["ingest_columns", "table_name", "name"],
    ["mqtt_topics", "session", "topic"],
  ] as const) {
    await schema
      .createTable(table)
      .addColumn(first, "text", (column) => column.notNull())
      .addColumn(second, "text", (column) => column.notNull())
      .addPrimaryKeyConstraint(`${table}_key`, [first, second])
      .execute();
  }
}

export const createMqttSessions = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("mqtt_sessions")
    .addColumn("session", "text", (column) => column.primaryKey())
    .addColumn("connected_at", "bigint", (column) => column.notNull())
    .addColumn("quarantined", "bigint", (column) => column.notNull())
    .execute();
});

export const createSparkplugSenders = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("sparkplug_senders")
    .addColumn("session", "text", (column) => column.notNull())
    .addColumn("name", "text", (column) => column.notNull())
    .addColumn("state", "text", (column) => column.notNull())
    .addPrimaryKeyConstraint("sparkplug_senders_key", ["session", "name"])
    .execute();
});
