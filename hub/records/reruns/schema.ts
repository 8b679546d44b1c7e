import type { ColumnDefinitionBuilder, Generated, Kysely, Selectable } from "kysely";
import { since } from "../../../src/platform/state/state.js";
import type { Db } from "../db.js";

type RerunTables = {
  /** A row starts with the hub's order, the spoke's first entry or a relay's verdict, whichever comes first. */
  reruns: {
    spoke_id: string;
    id: string;
    seen_at: number;
    /** JSON: the `RerunRequest`. */
    request: string | null;
    /** Who ordered it on this hub. Only the hub itself sets this. */
    ordered_by: string | null;
    /** JSON ranges of the parts that have come, and the number of the last. */
    parts: Generated<string>;
    last_part: number | null;
    /** JSON: the `RerunReport`. */
    report: string | null;
    /** 1 once every part has come. */
    is_told: Generated<number>;
    /** JSON: the tables that it adds to, in lower case. */
    tables: Generated<string>;
    /** Why it waits for an admin, although the spoke says that it was ordered. */
    objection: string | null;
    /** Null until it is decided. */
    accepted: number | null;
    decided_by: string | null;
    /** The `turn` of this hub's verdict, and of the last one from a relay. */
    turn: Generated<number>;
    relay_turn: Generated<number>;
    /** 1 while its rows are in the tables, in place of the old ones. */
    is_shown: Generated<number>;
    /** Counts the swaps of all reruns, in or out, up to this one's last. */
    swap: Generated<number>;
    /** 1 while the tables may not be as the verdict says. */
    is_due: Generated<number>;
  };
  rerun_paths: { spoke_id: string; rerun: string; role: "adds" | "replaces"; path: string };
};

export type RerunRow = Selectable<RerunTables["reruns"]>;
export type RerunKey = Pick<RerunRow, "spoke_id" | "id">;

/** Only hub/records/ may use this. */
export const rerunTables = (db: Db): Kysely<RerunTables> => db as unknown as Kysely<RerunTables>;

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createReruns = since("0.2.0", async ({ schema }) => {
  let reruns = schema
    .createTable("reruns")
    .addColumn("spoke_id", "text", required)
    .addColumn("id", "text", required)
    .addColumn("seen_at", "bigint", required)
    .addColumn("last_part", "integer")
    .addColumn("accepted", "integer")
    .addPrimaryKeyConstraint("reruns_key", ["spoke_id", "id"]);
  for (const name of ["request", "ordered_by", "report", "objection", "decided_by"])
    reruns = reruns.addColumn(name, "text");
  for (const name of ["parts", "tables"])
    reruns = reruns.addColumn(name, "text", (column) => column.notNull().defaultTo("[]"));
  for (const name of ["is_told", "turn", "relay_turn", "is_shown", "swap", "is_due"])
    reruns = reruns.addColumn(name, "bigint", (column) => column.notNull().defaultTo(0));
  await reruns.execute();
  await schema.createIndex("reruns_due").on("reruns").column("is_due").execute();
  await schema.createIndex("reruns_swapped").on("reruns").column("swap").execute();
  await schema
    .createTable("rerun_paths")
    .addColumn("spoke_id", "text", required)
    .addColumn("rerun", "text", required)
    .addColumn("role", "text", required)
    .addColumn("path", "text", required)
    .addPrimaryKeyConstraint("rerun_paths_key", ["spoke_id", "rerun", "role", "path"])
    .execute();
  await schema.createIndex("rerun_paths_by_path").on("rerun_paths").columns(["spoke_id", "path"]).execute();
});
