import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import { sql } from "kysely";
import { type Migration, since } from "../../src/platform/state/state.js";
import type { Db } from "../records/db.js";

/** Times are Unix milliseconds by the hub's clock. */
export type IdentityTables = {
  /** The hub's private keys, sealed with its master key. */
  hub_keys: { generation: number; created_at: number; sealed: string };
  spokes: {
    id: string;
    name: string;
    sealed_secret: string;
    /** 1 from a rotation until the spoke has used the new secret. */
    secret_pending: 0 | 1;
    /** Bound at the first signed delivery. Arc's spokes have none. */
    public_key: string | null;
    enabled: 0 | 1;
    /** A JSON object of strings. */
    labels: string;
    registered_at: number;
    last_seen_at: number | null;
    /** The moment of its latest declaration, which its holds set back. For a spoke that makes none, its last contact. */
    heard_through: number | null;
    /** JSON: the holds of that declaration. Null for a spoke that makes none. */
    holds: string | null;
    last_route: string | null;
    /** How far the spoke's clock is ahead. */
    clock_skew_ms: number | null;
    /** The tag of the hub's key that it last said it trusts. */
    hub_key: string | null;
    /** JSON: how it last said it was doing. */
    vitals: string | null;
    /** Where its join codes say that the hub is. Null takes the hub's own `url`. */
    url: string | null;
  };
  /** The same holds, with a row for each table. */
  holds: {
    spoke_id: string;
    /** `database.table` in lower case. Empty if it may be any. */
    table_key: string;
    reason: string;
    name: string | null;
    since: number | null;
    rows: number | null;
    detail: string | null;
  };
  /** The spokes that are hubs, whose parcels are opened. */
  relays: { spoke_id: string };
  /** Spokes that deliver through the relay `via`. Their ledgers are signed as `origin_spoke` of `origin_hub`. */
  relayed: { spoke_id: string; via: string; origin_spoke: string; origin_hub: string };
};

export const identityTables = (db: Db): Kysely<IdentityTables> => db as Kysely<IdentityTables>;

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createRegistry: Migration = async ({ schema }) => {
  await schema
    .createTable("hub_keys")
    .addColumn("generation", "integer", key)
    .addColumn("created_at", "bigint", required)
    .addColumn("sealed", "text", required)
    .execute();
  await schema
    .createTable("spokes")
    .addColumn("id", "text", key)
    .addColumn("name", "text", required)
    .addColumn("sealed_secret", "text", required)
    .addColumn("secret_pending", "integer", required)
    .addColumn("public_key", "text")
    .addColumn("enabled", "integer", required)
    .addColumn("labels", "text", required)
    .addColumn("registered_at", "bigint", required)
    .addColumn("last_seen_at", "bigint")
    .addColumn("heard_through", "bigint")
    .addColumn("last_route", "text")
    .addColumn("clock_skew_ms", "bigint")
    .addColumn("hub_key", "text")
    .addColumn("vitals", "text")
    .execute();
};

/** Released as part of the first migration of `relaying`. */
export const createOrigins: Migration = async ({ schema }) => {
  await schema.createTable("relays").addColumn("spoke_id", "text", key).execute();
  await schema
    .createTable("relayed")
    .addColumn("spoke_id", "text", key)
    .addColumn("via", "text", required)
    .addColumn("origin_spoke", "text", required)
    .addColumn("origin_hub", "text", required)
    .addUniqueConstraint("relayed_origin", ["via", "origin_spoke"])
    .execute();
};

export const createHolds = since("0.2.0", async (db) => {
  await db.schema.alterTable("spokes").addColumn("holds", "text").execute();
  await db.schema
    .createTable("holds")
    .addColumn("spoke_id", "text", required)
    .addColumn("table_key", "text", required)
    .addColumn("reason", "text", required)
    .addColumn("name", "text")
    .addColumn("since", "bigint")
    .addColumn("rows", "bigint")
    .addColumn("detail", "text")
    .execute();
  for (const index of [
    "holds_by_spoke on holds (spoke_id)",
    "holds_by_moment on holds (table_key, since)",
    "holds_by_reason on holds (table_key, reason)",
    "spokes_by_moment on spokes (enabled, (coalesce(heard_through, 0)))",
    "spokes_by_contact on spokes (enabled, holds, heard_through) where holds is null",
  ]) {
    await sql`create index ${sql.raw(index)}`.execute(db);
  }
});

export const addSpokeUrls = since("0.2.0", ({ schema }) =>
  schema.alterTable("spokes").addColumn("url", "text").execute(),
);
