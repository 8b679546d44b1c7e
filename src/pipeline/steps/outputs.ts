import { z } from "zod";
import { artifactPath, priority, tableOf } from "../../../protocol/names.js";
import { duration } from "../../platform/settings/units.js";
import { destination, tableName } from "../definition/options.js";
import type { StepDefinition } from "../step.js";
import { nothingNew } from "./nothing-new.js";

const ship = z.lazy(() =>
  z.strictObject({
    glob: z.string().min(1),
    to: artifactPath.optional().describe("The folder on the hub; files/<pipeline> by default"),
    priority: priority.optional(),
    settle: duration.prefault("5s"),
    after: z.enum(["keep", "delete"]).default("keep"),
  }),
);
export type ShipOptions = z.output<typeof ship>;

export const outputs: StepDefinition[] = [
  {
    name: "write",
    summary: "Stores rows in a table, as Parquet artifacts.",
    inputs: 1,
    output: true,
    shorthand: "table",
    options: z.lazy(() =>
      z.strictObject({
        table: tableName,
        priority: priority.optional(),
        partition: z.enum(["hour", "day", "none"]).optional(),
      }),
    ),
    implementation: new URL("./outputs/write.js", import.meta.url),
    tables: ({ table }: { table: string }) => ({ writes: table }),
    isUrgent: (options: { table: string; priority?: string }, { pace }) =>
      options.priority ? options.priority === "urgent" : pace?.isUrgent(options.table) === true,
    reaches: () => [],
  },
  {
    name: "ship",
    summary: "Sends files to the hub as they are.",
    inputs: 0,
    output: true,
    shorthand: "glob",
    options: ship,
    implementation: new URL("./outputs/ship.js", import.meta.url),
    tables: ({ to }: ShipOptions, pipeline) => ({
      writes: tableOf(`${to ?? `files/${pipeline}`}/_.parquet`) ?? undefined,
    }),
    reaches: ({ glob, after }: ShipOptions) => (after === "delete" ? [{ needs: "delete" }, { glob }] : [{ glob }]),
    claims: ({ glob, to, after }: ShipOptions) => [
      ...(to ? [`The folder ${to}`] : []),
      ...(after === "delete" ? [`Deleting ${glob}`] : []),
    ],
    idle: ({ glob }: ShipOptions, scope) => nothingNew(glob, false, scope),
  },
  {
    name: "notify",
    summary: "Sends the rows to a webhook, a chat or a mailbox, and queues them while offline.",
    inputs: 1,
    output: true,
    options: z.lazy(() => destination.safeExtend({ max_rows: z.int().min(0).max(10_000).default(100) })),
    implementation: new URL("./outputs/notify.js", import.meta.url),
    isUrgent: () => true,
    reaches: ({ url }: { url: string }) => [{ url }],
  },
];
