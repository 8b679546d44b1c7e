import { z } from "zod";
import { columnNames, scalarText, someOf } from "../definition/options.js";
import type { StepDefinition } from "../step.js";

function transform(
  name: string,
  summary: string,
  options: z.ZodType,
  more: Partial<StepDefinition> = {},
): StepDefinition {
  return {
    name,
    summary,
    inputs: 1,
    options,
    implementation: new URL(`./transforms/${name}.js`, import.meta.url),
    ...more,
  };
}

export const transforms: StepDefinition[] = [
  transform("filter", "Keeps the rows for which a condition is true.", scalarText, { sql: true }),
  transform("select", "Keeps these columns, in this order.", columnNames),
  transform(
    "rename",
    "Renames columns, as old: new.",
    z.lazy(() => someOf(scalarText)),
  ),
];
