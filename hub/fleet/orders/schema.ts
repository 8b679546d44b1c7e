import type { ColumnDefinitionBuilder, Generated, Kysely } from "kysely";
import type { OrderKind, Stretch } from "../../../protocol/orders.js";
import { type Migration, type State, since } from "../../../src/platform/state/state.js";
import { indexDeployReports } from "../../records/migrations.js";

export type DeployTables = {
  /** Each order that an admin gave. For a spoke and a name, the last one that is aimed at it counts. */
  deployments: {
    id: Generated<number>;
    name: string;
    version: number;
    kind: OrderKind;
    /** Null for a removal. */
    text: string | null;
    /** JSON: the labels that a spoke must have. */
    labels: string;
    /** JSON: `DeployParams`. */
    params: string;
    created_at: number;
    created_by: string;
    /** JSON: the `OrderFile`s that go with it. */
    files: string | null;
    /** JSON: the spokes that were named, if any were. */
    spokes: string | null;
    /** 1 if it is for the spokes in `aims` alone, and 0 if it is for any that has the labels, now or later. */
    listed: Generated<number>;
    /** How many of its `waves` have been let go. */
    wave: Generated<number>;
    waves: Generated<number>;
    watch_ms: Generated<number>;
    /** Why no further wave goes. */
    stopped: string | null;
  };
  /** The spokes of a deployment that has a list. A row goes once a later one has reached that spoke under that name. */
  aims: {
    spoke_id: string;
    deployment: number;
    wave: number;
    /** JSON: a text and files for this spoke, in place of the deployment's. */
    own: string | null;
    /** JSON: what was wrong with the spoke before its wave went. Null while the rollout does not watch it. */
    ailments: string | null;
    /** The contact at which a rollout first saw that it had taken the order. */
    taken_at: number | null;
  };
  /** What each spoke was last told under a name. `deployment` is null once none is aimed at it. */
  orders: {
    spoke_id: string;
    name: string;
    deployment: number | null;
    serial: number;
    version: number;
    /** An epoch whose ledger has the answer. */
    answered_in: string | null;
    /** How much of its files has gone by link. */
    sent_bytes: number | null;
  };
  /** `sha256` is null while the bytes are coming. A pinned file is kept though no order needs it. */
  order_files: { id: string; sha256: string | null; size: number; kept_at: number; pinned: number };
  order_file_chunks: { file_id: string; at: number; bytes: Buffer };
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

export const addOrderKinds = since("0.2.0", async ({ schema }) => {
  const deployments = schema.alterTable("deployments");
  for (const name of ["files", "spokes", "stopped"]) await deployments.addColumn(name, "text").execute();
  for (const [name, value] of Object.entries({ listed: 0, wave: 1, waves: 1, watch_ms: 0 })) {
    await deployments.addColumn(name, "bigint", (column) => column.notNull().defaultTo(value)).execute();
  }
  await schema.createIndex("deployments_by_aim").on("deployments").columns(["listed", "name", "labels"]).execute();
  await schema.alterTable("orders").addColumn("answered_in", "text").execute();
  await schema.alterTable("orders").addColumn("sent_bytes", "bigint").execute();
  await schema
    .createTable("aims")
    .addColumn("spoke_id", "text", required)
    .addColumn("deployment", "bigint", required)
    .addColumn("wave", "integer", required)
    .addColumn("own", "text")
    .addColumn("ailments", "text")
    .addColumn("taken_at", "bigint")
    .addPrimaryKeyConstraint("aims_key", ["spoke_id", "deployment"])
    .execute();
  await schema
    .createTable("order_files")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("sha256", "text")
    .addColumn("size", "bigint", required)
    .addColumn("kept_at", "bigint", required)
    .addColumn("pinned", "integer", required)
    .execute();
  await schema
    .createTable("order_file_chunks")
    .addColumn("file_id", "text", required)
    .addColumn("at", "bigint", required)
    .addColumn("bytes", "blob", required)
    .addPrimaryKeyConstraint("order_file_chunks_key", ["file_id", "at"])
    .execute();
});
