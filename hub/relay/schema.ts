import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Migration, State } from "../../src/platform/state/state.js";
import type { HubTables } from "../records/schema.js";

export type RelayTables = {
  /** The spokes that are hubs, whose parcels are opened. */
  relays: { spoke_id: string };
  /** Spokes that deliver through the relay `via`. Their ledgers are signed as `origin_spoke` of `origin_hub`. */
  relayed: { spoke_id: string; via: string; origin_spoke: string; origin_hub: string };
  /** How far this hub has got with one chain of a ledger: in opening its parcels, or in forwarding it. */
  relay_progress: {
    job: "open" | "forward";
    spoke_id: string;
    epoch: string;
    /** JSON ranges, as in `epochs`. */
    entries: string;
    settled: string;
    /** Forwarding: the last label, less what changes all the time. Opening: why a parcel was refused. */
    note: string | null;
    heard_through: number | null;
  };
  /** Parcels that have no receipt from above yet. */
  parcels: {
    path: string;
    spoke_id: string;
    epoch: string;
    /** JSON ranges of what it carries. */
    entries: string;
    settled: string;
    /** When the oldest artifact in it was received. */
    oldest: number | null;
  };
};

export type RelayDb = Kysely<HubTables & RelayTables>;
export const relayDb = (db: State): RelayDb => db.withTables<HubTables & RelayTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createRelayTables: Migration = async ({ schema }) => {
  await schema.createTable("relays").addColumn("spoke_id", "text", key).execute();
  await schema
    .createTable("relayed")
    .addColumn("spoke_id", "text", key)
    .addColumn("via", "text", required)
    .addColumn("origin_spoke", "text", required)
    .addColumn("origin_hub", "text", required)
    .addUniqueConstraint("relayed_origin", ["via", "origin_spoke"])
    .execute();
  await schema
    .createTable("relay_progress")
    .addColumn("job", "text", required)
    .addColumn("spoke_id", "text", required)
    .addColumn("epoch", "text", required)
    .addColumn("entries", "text", required)
    .addColumn("settled", "text", required)
    .addColumn("note", "text")
    .addColumn("heard_through", "bigint")
    .addPrimaryKeyConstraint("relay_progress_key", ["job", "spoke_id", "epoch"])
    .execute();
  await schema
    .createTable("parcels")
    .addColumn("path", "text", key)
    .addColumn("spoke_id", "text", required)
    .addColumn("epoch", "text", required)
    .addColumn("entries", "text", required)
    .addColumn("settled", "text", required)
    .addColumn("oldest", "bigint")
    .execute();
};
