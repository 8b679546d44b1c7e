import type { Kysely } from "kysely";
import type { State } from "../state/state.js";

/** Each owner has a pair of tables, whose names begin with this. */
export type Owner = "alert" | "pipeline";

/** Who sends, and to which of its destinations. URLs and secrets are never stored. */
export type Line = { sender: string; target: string };

export type Trouble = Line & {
  /** Why calls wait. */
  error: string | null;
  dropped: number;
  /** When and why the last was dropped. */
  dropped_at: number;
  reason: string;
  /** 1 if a call has arrived since. */
  recovered: number;
};

type Tables = { [Name in `${Owner}_messages`]: Line & { seq: number; body: string } } & {
  [Name in `${Owner}_call_troubles`]: Trouble;
};
export const tablesOf = (db: State): Kysely<Tables> => db.withTables<Tables>();

export function createCallQueue(db: State, owner: Owner): Promise<void> {
  return db.schema
    .createTable(`${owner}_messages`)
    .addColumn("seq", "bigint", (column) => column.primaryKey())
    .addColumn("sender", "text", (column) => column.notNull())
    .addColumn("target", "text", (column) => column.notNull())
    .addColumn("body", "text", (column) => column.notNull())
    .execute();
}

export function createCallTroubles(db: State, owner: Owner): Promise<void> {
  return db.schema
    .createTable(`${owner}_call_troubles`)
    .addColumn("sender", "text", (column) => column.notNull())
    .addColumn("target", "text", (column) => column.notNull())
    .addColumn("error", "text")
    .addColumn("dropped", "bigint", (column) => column.notNull())
    .addColumn("dropped_at", "bigint", (column) => column.notNull())
    .addColumn("reason", "text", (column) => column.notNull())
    .addColumn("recovered", "integer", (column) => column.notNull())
    .addPrimaryKeyConstraint(`${owner}_call_troubles_key`, ["sender", "target"])
    .execute();
}
