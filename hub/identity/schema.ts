import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Migration } from "../../src/platform/state/state.js";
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
    /** The time up to which the spoke has told the hub how long its ledger is. A drive lags behind its arrival. */
    heard_through: number | null;
    last_route: string | null;
    /** How far the spoke's clock is ahead. */
    clock_skew_ms: number | null;
    /** The tag of the hub's key that it last said it trusts. */
    hub_key: string | null;
    /** JSON: how it last said it was doing. */
    vitals: string | null;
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
