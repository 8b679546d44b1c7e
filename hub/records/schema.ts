import { type ColumnDefinitionBuilder, type Generated, type Kysely, sql } from "kysely";
import type { Migration } from "../../src/platform/state/state.js";

/** Times are Unix milliseconds by the hub's clock. */
export type HubTables = {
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
  /** One row for each file ever received. It outlives the file, so that a redelivery stays a no-op. */
  artifacts: {
    id: Generated<number>;
    /** The hub's own ID for what its own pipelines wrote. */
    spoke_id: string;
    path: string;
    sha256: string;
    size: number;
    /** `database.table`, or null for an artifact outside any table. */
    table_name: string | null;
    /** `held` owns its path. `conflict` came later with other content. `superseded` lost a settled conflict. */
    state: "held" | "conflict" | "superseded";
    /** Where the store has it; null once the original is gone on purpose. */
    location: string | null;
    /** What is wrong with the hub's copy. While it is set the artifact counts as a gap, and is taken in again. */
    damage: string | null;
    /** `link`, `arc`, `local`, `repair`, `bundle:<ID>` or `relay:<ID>`. */
    route: string;
    received_at: number;
    /** The ledger entry that declared it, if one did. */
    epoch: string | null;
    seq: number | null;
  };
  /** Running totals of `held` artifacts, so that status never counts them. */
  holdings: { spoke_id: string; artifacts: number; bytes: number };
  /** One chain of a spoke's ledger. */
  epochs: {
    spoke_id: string;
    epoch: string;
    public_key: string;
    /** The highest entry that the spoke is known to have written. */
    head_seq: number;
    /** JSON ranges of the entries that the hub has. */
    entries: string;
    /** JSON ranges of the entries that need nothing more: it is no artifact, or the artifact is held. */
    settled: string;
    /** 1 once a later epoch has taken over its entries, until the spoke is heard in this one again. */
    superseded: 0 | 1;
    /** 1 once its device has been replaced or has lost its state, so that the entries that never came are lost. */
    abandoned: Generated<0 | 1>;
    /** JSON ranges of the entries that the spoke has pruned, and so cannot send again. */
    pruned: Generated<string>;
    /** When `head_seq` last rose. */
    grew_at: Generated<number>;
  };
  /** Where a spoke left one epoch for another. `epoch` is empty while the hub has only seen a contradiction. */
  forks: {
    spoke_id: string;
    parent: string;
    epoch: string;
    cause: "diverged" | "rebuilt" | "joined";
    /** The number of its `fork` entry, and of the last entry that both sides are known to share. */
    seq: number;
    shared: number;
    seen_at: number;
    dismissed: Generated<0 | 1>;
    /** JSON: source ranges that both sides read. */
    rereads: Generated<string>;
    /** After `joined`: how many artifacts of its backlog the hub also holds under the old identity. */
    twins: Generated<number>;
  };
  /** Signed heads as they came, kept for proofs and for forwarding. */
  segments: { spoke_id: string; epoch: string; first: number; last: number; previous: string; signature: string };
  /** `text` is the signed JSON and `hash` the chain up to it. After a fork, entries repeat under the new epoch. */
  entries: { spoke_id: string; epoch: string; seq: number; kind: string; text: string; hash: string };
  /** Artifacts that a ledger declares and no table has. The same path and hash may stand under several epochs. */
  gaps: {
    spoke_id: string;
    epoch: string;
    seq: number;
    path: string;
    sha256: string;
    size: number;
    table_name: string | null;
    /** Where it belongs in time: the hour in its path, or else when it was declared, by the spoke's clock. */
    at: number;
    state: "missing" | "conflict" | "lost";
    /** Why it was lost. */
    reason: string | null;
  };
};

export type HubDb = Kysely<HubTables>;

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

const createRegistry: Migration = async ({ schema }) => {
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

const createArtifacts: Migration = async ({ schema }) => {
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

const createLedgers: Migration = async ({ schema }) => {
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

export const hubMigrations: Migration[] = [createRegistry, createArtifacts, createLedgers];
