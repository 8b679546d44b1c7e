import { z } from "zod";
import { columnNames, scalarText, sourceTimezone, timeFormat } from "../../../definition/options.js";
import type { StepDefinition } from "../../../step.js";
import { checkMongoOptions } from "./mongodb/options.js";
import { addressOf, engineOf, reachOfDatabase } from "./url.js";

const options = z.lazy(() => {
  const slotName = z.string().regex(/^[a-z0-9_]{1,63}$/, "must be up to 63 lowercase letters, digits and _");
  return z
    .strictObject({
      url: z.string().refine(engineOf, "must be postgres://…, mysql://…, mariadb://…, mongodb://… or sqlite:PATH"),
      password: z.string().optional(),
      table: z.string().min(1).optional().describe("`table` or `schema.table`"),
      query: z.string().min(1).optional().describe("A SELECT, in place of a table"),
      bind: z.array(scalarText.nullable()).optional().describe("Values for the query's $1 or ? placeholders"),
      match: z.record(z.string(), z.json()).optional().describe("On MongoDB, a filter in Extended JSON"),
      columns: columnNames.optional().describe("The columns to read; all by default"),
      cursor: scalarText.optional().describe("A column that never goes down, so that only new rows are read"),
      key: columnNames.optional().describe("The columns that tell rows apart; the primary key by default"),
      changes: z
        .union([z.literal(true), z.strictObject({ slot: slotName, publication: slotName.optional() })])
        .optional()
        .describe("Capture inserts, updates and deletes: `true`, or on PostgreSQL a replication slot"),
      chunk: z.int().min(1).max(10_000_000).default(100_000).describe("Rows for each statement and commit"),
      time: scalarText.optional().describe("The column that becomes `time`"),
      time_format: timeFormat.optional(),
      timezone: sourceTimezone.optional().describe("The zone of a `time` that has none; UTC by default"),
    })
    .superRefine((given, context) => {
      const { url, password, table, query, bind, cursor, changes } = given;
      const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
      if (engineOf(url) === "mongodb") checkMongoOptions(given, refuse);
      else if (given.match) refuse("match", "is for MongoDB; use a query");
      if (!table === !query) refuse(table ? "query" : "table", "give either a table or a query");
      if (bind && !query) refuse("bind", "does nothing without a query");
      if (password !== undefined && engineOf(url) === "sqlite") refuse("password", "does nothing for SQLite");
      if (changes && engineOf(url) === "sqlite") refuse("changes", "cannot be read from SQLite; use a cursor");
      else if (changes && (changes === true) === (engineOf(url) === "postgres"))
        refuse(
          "changes",
          changes === true ? "needs a slot on PostgreSQL" : "takes a slot only on PostgreSQL; set it to true",
        );
      if (changes && (query ?? cursor)) refuse("changes", "takes a table, and no query or cursor");
    });
});

export type ReadOptions = z.output<typeof options>;

/** The key of a step's state that holds its place in the source. */
export const positionKey = "position";

export const readDatabase: StepDefinition<ReadOptions> = {
  name: "read_database",
  summary: "Reads SQLite, PostgreSQL, MySQL or MongoDB: whole, by a cursor, or as a log of changes.",
  inputs: 0,
  options,
  sql: ["query"],
  implementation: new URL("./read-database.js", import.meta.url),
  reaches: ({ url }) => reachOfDatabase(url),
  // A slot's name belongs to the server, whatever the database.
  claims: ({ url, changes }) =>
    typeof changes === "object" ? [`replication slot ${changes.slot} on ${addressOf(url).server}`] : [],
  // The position as it was before a `--reset`, which the run itself is not shown.
  answer: async (_, __, { state }) => (await state(positionKey)) ?? null,
};
