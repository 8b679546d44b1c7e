import type { ColumnDefinitionBuilder } from "kysely";
import type { BundleFormat } from "../../protocol/bundle/layout.js";
import type { Migration } from "../../src/platform/state/state.js";

/** `exported` waits for its ack. `reverted` was given up on, by hand or by time. */
export type BundleState = "writing" | "exported" | "answered" | "reverted";

export type BundleTables = {
  bundles: {
    id: string;
    /** Rises with each bundle, whatever the clock does. */
    number: number;
    format: BundleFormat;
    state: BundleState;
    epoch: string;
    /** The hub's key when the bundle was begun, which will sign its ack. */
    hub_key: string;
    /** A sealed bundle's key in hex, which opens its ack. */
    key: string | null;
    created_at: number;
    artifacts: number;
    bytes: number;
    /** JSON: what the hub was known to hold when the bundle left. Null once its ack has been applied. */
    before: string | null;
    /** JSON: the packs that have been written and read back, and what each carries. */
    packs: string;
  };
};

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createBundleTables: Migration = async ({ schema }) => {
  await schema
    .createTable("bundles")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("number", "integer", required)
    .addColumn("format", "text", required)
    .addColumn("state", "text", required)
    .addColumn("epoch", "text", required)
    .addColumn("hub_key", "text", required)
    .addColumn("key", "text")
    .addColumn("created_at", "bigint", required)
    .addColumn("artifacts", "integer", required)
    .addColumn("bytes", "bigint", required)
    .addColumn("before", "text")
    .addColumn("packs", "text", required)
    .execute();
};
