import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import { createCallQueue, createCallTroubles } from "../../../src/platform/calls/schema.js";
import { type Migration, type State, since } from "../../../src/platform/state/state.js";
import { retirerIds } from "../../records/views.js";
import type { Kind } from "./settings.js";

export type AlertTables = {
  /** `history` is a `History` in JSON. */
  spoke_histories: { spoke_id: string; history: string };
  /** `seen` is an `Acknowledgement` in JSON. */
  acknowledgements: { spoke_id: string; seen: string };
  /** The alerts that have fired and not recovered. */
  alerts: { spoke_id: string; kind: Kind; subject: string; id: string; since: number; message: string };
};

export const alertTables = (db: State): Kysely<AlertTables> => db.withTables<AlertTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createAlertTables: Migration = async (db) => {
  for (const [table, json] of Object.entries({ spoke_histories: "history", acknowledgements: "seen" })) {
    await db.schema
      .createTable(table)
      .addColumn("spoke_id", "text", (column) => column.primaryKey())
      .addColumn(json, "text", required)
      .execute();
  }
  await db.schema
    .createTable("alerts")
    .addColumn("spoke_id", "text", required)
    .addColumn("kind", "text", required)
    .addColumn("subject", "text", required)
    .addColumn("id", "text", required)
    .addColumn("since", "bigint", required)
    .addColumn("message", "text", required)
    .addPrimaryKeyConstraint("alerts_key", ["spoke_id", "kind", "subject"])
    .execute();
  await createCallQueue(db, "alert");
};

export const addCallTroubles = since("0.2.0", (db) => createCallTroubles(db, "alert"));

/** 0.1.0 has searched these spokes' ledgers without knowing what `retired` means. */
export const searchRetirersAgain = since("0.2.0", async (db) => {
  await alertTables(db).deleteFrom("spoke_histories").where("spoke_id", "in", retirerIds).execute();
});
