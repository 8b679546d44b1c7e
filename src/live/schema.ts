import type { Kysely } from "kysely";
import type { State } from "../platform/state/state.js";

export type IngestTables = {
  /** Segments whose rows are artifacts, and whose files may not be gone yet. */
  ingest_flushed: { segment: string };
  /** The latest idempotency keys. They are counted out and not timed out, since a clock may jump. */
  ingest_keys: { id: string; digest: string; number: number };
  /** Every column that has been written, for the limits on tables and columns. */
  ingest_columns: { table_name: string; name: string };
  /** What each broker's session is subscribed to, so that a topic which leaves the settings can be dropped. */
  mqtt_topics: { session: string; topic: string };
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
