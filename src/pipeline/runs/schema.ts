import { type Generated, type Kysely, sql } from "kysely";
import { createCallQueue, createCallTroubles } from "../../platform/calls/schema.js";
import { type Migration, type State, since } from "../../platform/state/state.js";
import { createJobs } from "../queue/queue.js";

type Tables = {
  pipelines: {
    name: string;
    /** The last text that had no mistakes. */
    definition: string;
    paused: number;
    /** The end of the last scheduled run's interval. */
    scheduled_through: number;
    /** The last run's error as JSON, while the pipeline is failing. */
    failing: string | null;
    /** It has dealt with all that its sources had before this moment. */
    caught_up_at: Generated<number>;
    /** Quarantined rows whose files are too old to replay. */
    dropped_rejects: Generated<number>;
  };
  pipeline_state: { pipeline: string; step: string; key: string; value: string };
  /** One file of quarantined rows that has not been replayed. */
  pipeline_rejects: {
    id: string;
    seq: number;
    pipeline: string;
    step: string;
    run: string;
    rows: number;
    reason: string;
    /** Its twin in the quarantine table. Null if 0.1.0 made it. */
    artifact: string | null;
    /** 1 while a rerun has dealt with the same rows, or may yet be accepted. */
    suspended: Generated<0 | 1>;
  };
};
export type PipelineDb = Kysely<Tables>;
export const tablesOf = (db: State): PipelineDb => db.withTables<Tables>();

async function createTable(
  db: State,
  name: string,
  key: string[],
  columns: Record<string, "text" | "integer" | "bigint" | "text?">,
): Promise<void> {
  let table = db.schema.createTable(name).addPrimaryKeyConstraint(`${name}_key`, key as never[]);
  for (const [column, type] of Object.entries(columns)) {
    table =
      type === "text?" ? table.addColumn(column, "text") : table.addColumn(column, type, (built) => built.notNull());
  }
  await table.execute();
}

export const migrations: Migration[] = [
  async (db) => {
    await createJobs(db);
    await createTable(db, "pipelines", ["name"], {
      name: "text",
      definition: "text",
      paused: "integer",
      scheduled_through: "bigint",
      failing: "text?",
    });
    await createTable(db, "pipeline_state", ["pipeline", "step", "key"], {
      pipeline: "text",
      step: "text",
      key: "text",
      value: "text",
    });
    await createTable(db, "pipeline_rejects", ["id"], {
      id: "text",
      seq: "bigint",
      pipeline: "text",
      step: "text",
      run: "text",
      rows: "integer",
      reason: "text",
    });
    await createCallQueue(db, "pipeline");
  },
  since("0.2.0", async (db) => {
    for (const name of ["caught_up_at", "dropped_rejects"]) {
      await db.schema
        .alterTable("pipelines")
        .addColumn(name, "bigint", (column) => column.notNull().defaultTo(0))
        .execute();
    }
    await sql`update pipelines set caught_up_at = coalesce((select max(started_at) from jobs where jobs.name = pipelines.name
      and status = 'succeeded' and "trigger" not in ('backfill', 'replay')), 0)`.execute(db);
  }),
  since("0.2.0", (db) => createCallTroubles(db, "pipeline")),
  since("0.2.0", async ({ schema }) => {
    await schema.alterTable("pipeline_rejects").addColumn("artifact", "text").execute();
    await schema
      .alterTable("pipeline_rejects")
      .addColumn("suspended", "integer", (column) => column.notNull().defaultTo(0))
      .execute();
  }),
];
