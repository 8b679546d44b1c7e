import { z } from "zod";
import { columnNames, tableName } from "../../../src/pipeline/definition/options.js";
import type { StepDefinition } from "../../../src/pipeline/step.js";
import { reachOfDatabase } from "../../../src/pipeline/steps/sources/read-database/url.js";
import { duration } from "../../../src/platform/settings/units.js";
import type { HubNode } from "../../receive/node.js";
import type { Engine } from "../../tables/engine.js";
import { readsListener } from "../derived/follow.js";
import type { RollupOptions } from "../derived/intervals.js";
import { answerRollup, isRolledUp, type RollupQuestion } from "./rollup-intervals.js";

const select = z.string().trim().min(1);

const sql: StepDefinition<{ query: string; require_complete: boolean }, HubNode> = {
  name: "sql",
  summary: "Reads the answer to a query over the hub's tables.",
  inputs: 0,
  shorthand: "query",
  sql: ["query"],
  options: z.strictObject({ query: select, require_complete: z.boolean().default(false) }),
  implementation: new URL("./sql.js", import.meta.url),
  reaches: () => [],
};

const rollup = (engine: Engine): StepDefinition<RollupOptions, HubNode> => ({
  name: "rollup",
  summary: "Keeps a table of a query's results by interval, computing again the intervals that change.",
  inputs: 0,
  output: true,
  sql: ["query"],
  options: z
    .strictObject({
      source: tableName,
      every: duration.refine((ms) => ms >= 1000 && ms <= 366 * 86_400_000, "must be from 1s to 366d"),
      query: select,
      table: tableName,
    })
    .refine(({ source, table }) => source.toLowerCase() !== table.toLowerCase(), "table must not be the source"),
  implementation: new URL("./rollup.js", import.meta.url),
  reaches: () => [],
  claims: ({ table }) => [`the rollup table ${table.toLowerCase()}`],
  tables: ({ source, table }) => ({ reads: source, writes: table }),
  idle: async (options, { state }) => isRolledUp(engine, options, await state("cursor")),
  answer: (question, options, { pipeline, step }) =>
    answerRollup(engine, options, question as RollupQuestion, readsListener(engine, pipeline, step)),
});

const writeDatabase: StepDefinition<{ url: string }, HubNode> = {
  name: "write_database",
  summary: "Appends rows to a PostgreSQL table, or upserts them by key.",
  inputs: 1,
  output: true,
  options: z
    .strictObject({
      url: z.url({ protocol: /^postgres(ql)?$/, error: "must be a URL that starts with postgres://" }),
      password: z.string().optional(),
      table: z.string().regex(/^[^.]+(\.[^.]+)?$/, "must be table or schema.table"),
      mode: z.enum(["append", "upsert"]).optional(),
      key: columnNames.optional(),
      create: z.boolean().default(true),
    })
    .refine(
      ({ mode, key }) => mode === undefined || (mode === "upsert") === (key !== undefined),
      "an upsert needs `key`, and an append takes none",
    ),
  implementation: new URL("./write-database.js", import.meta.url),
  reaches: ({ url }) => reachOfDatabase(url),
};

export const hubSteps = (engine: Engine): StepDefinition<unknown, HubNode>[] => [sql, rollup(engine), writeDatabase];
