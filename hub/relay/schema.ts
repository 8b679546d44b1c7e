import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Migration, State } from "../../src/platform/state/state.js";
import { createOrigins } from "../identity/schema.js";

export type RelayTables = {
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

export type RelayDb = Kysely<RelayTables>;
export const relayDb = (db: State): RelayDb => db.withTables<RelayTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createRelayTables: Migration = async (db) => {
  const { schema } = db;
  await createOrigins(db);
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
