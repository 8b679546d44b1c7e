import { z } from "zod";
import { priority } from "../../../protocol/names.js";
import { tableName } from "../definition/options.js";
import type { StepDefinition } from "../step.js";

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
  },
];
