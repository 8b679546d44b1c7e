import type { ColumnDefinitionBuilder, Generated, Kysely } from "kysely";
import type { Order, Stretch } from "../../../protocol/deploy.js";
import { type Migration, type State, since } from "../../../src/platform/state/state.js";
import { indexDeployReports } from "../../records/migrations.js";

export type DeployTables = {
  /** Each `deploy` that was given. For a spoke and a name, the last one whose labels it has counts. */
  deployments: {
    id: Generated<number>;
    name: string;
    version: number;
    kind: Order["kind"];
    /** Null for a removal. */
    text: string | null;
    /** JSON: the labels that a spoke must have. */
    labels: string;
    /** JSON: `DeployParams`. */
    params: string;
    created_at: number;
    created_by: string;
  };
  /** What each spoke was last told under a name. `deployment` is null once its labels match none. */
  orders: { spoke_id: string; name: string; deployment: number | null; serial: number; version: number };
  /** `notice` is the tag of the last notice that had the path. The row goes once the spoke has heard that. */
  fetches: { spoke_id: string; path: string; asked_at: number; notice: string | null };
  /** Stretches of time that were asked for, until nothing of them is missing. */
  fetch_stretches: Stretch & { spoke_id: string };
};

export type DeployDb = Kysely<DeployTables>;
export const deployDb = (db: State): DeployDb => db.withTables<DeployTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createDeployTables: Migration = async (db) => {
  const { schema } = db;
  await schema
    .createTable("deployments")
    .addColumn("id", "integer", (column) => column.primaryKey())
    .addColumn("name", "text", required)
    .addColumn("version", "integer", required)
    .addColumn("kind", "text", required)
    .addColumn("text", "text")
    .addColumn("labels", "text", required)
    .addColumn("params", "text", required)
    .addColumn("created_at", "bigint", required)
    .addColumn("created_by", "text", required)
    .addUniqueConstraint("deployments_version", ["name", "version"])
    .execute();
  await schema
    .createTable("orders")
    .addColumn("spoke_id", "text", required)
    .addColumn("name", "text", required)
    .addColumn("deployment", "bigint")
    .addColumn("serial", "bigint", required)
    .addColumn("version", "integer", required)
    .addPrimaryKeyConstraint("orders_key", ["spoke_id", "name"])
    .execute();
  await schema
    .createTable("fetches")
    .addColumn("spoke_id", "text", required)
    .addColumn("path", "text", required)
    .addColumn("asked_at", "bigint", required)
    .addPrimaryKeyConstraint("fetches_key", ["spoke_id", "path"])
    .execute();
  await indexDeployReports(db);
};

export const addFetchByTime = since("0.2.0", async ({ schema }) => {
  await schema.alterTable("fetches").addColumn("notice", "text").execute();
  let stretches = schema
    .createTable("fetch_stretches")
    .addColumn("spoke_id", "text", required)
    .addColumn("table", "text", required);
  for (const name of ["from", "until", "first", "last", "asked_at"]) {
    stretches = stretches.addColumn(name, "bigint", required);
  }
  await stretches
    .addPrimaryKeyConstraint("fetch_stretches_key", ["spoke_id", "table", "from", "until"] as never[])
    .execute();
});
