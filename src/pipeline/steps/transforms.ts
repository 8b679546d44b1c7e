import { z } from "zod";
import { duration } from "../../platform/settings/units.js";
import type { InnerStep } from "../definition/graph.js";
import {
  columnNames,
  columnType,
  listOf,
  regularExpression,
  scalarText,
  someOf,
  timeFormat,
  timezone,
} from "../definition/options.js";
import type { StepDefinition } from "../step.js";

/** A step that touches only rows, unless `more` says what else it reaches. */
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
    reaches: () => [],
    ...more,
  };
}

const checkRule = z.lazy(() => {
  const bound = z.union([z.number(), z.string()]).optional();
  const count = z.int().min(0).optional();
  const isBounded = ({ min, max }: { min?: unknown; max?: unknown }): boolean =>
    (min ?? max) !== undefined && !(typeof min === "number" && typeof max === "number" && min > max);
  const unbounded = "needs a min or a max, and a min that is not above its max";
  const rules = {
    not_null: columnNames,
    unique: columnNames,
    range: z.strictObject({ column: scalarText, min: bound, max: bound }).refine(isBounded, unbounded),
    pattern: z.strictObject({ column: scalarText, regex: regularExpression }),
    allowed: z.strictObject({ column: scalarText, values: z.array(scalarText).min(1) }),
    expression: scalarText,
    row_count: z.strictObject({ min: count, max: count }).refine(isBounded, unbounded),
    freshness: duration,
    schema: z.union([z.literal(true), someOf(columnType)]),
  };
  return z
    .strictObject({ ...rules, action: z.enum(["warn", "quarantine", "fail"]) })
    .partial()
    .refine(
      (rule) => Object.keys(rule).filter((key) => key !== "action").length === 1,
      `must have one of ${Object.keys(rules).join(", ")} in each item`,
    );
});
export type CheckRule = z.output<typeof checkRule>;

const cast = z.lazy(() => {
  const detailed = z
    .strictObject({ type: columnType, time_format: timeFormat.optional(), timezone: timezone.optional() })
    .refine(
      ({ type, ...time }) => /^(date|timestamp)/.test(type) || Object.keys(time).length === 0,
      "takes time_format and timezone only for times",
    );
  return someOf(z.union([columnType.transform((type) => ({ type })), detailed]));
});

const join = z.lazy(() =>
  z.strictObject({
    on: z.union([
      columnNames.transform((names) => Object.fromEntries(names.map((name) => [name, name]))),
      someOf(scalarText),
    ]),
    type: z.enum(["inner", "left"]).default("inner"),
  }),
);

const window = z.lazy(() =>
  z
    .strictObject({
      every: duration.refine((ms) => ms > 0, "must be more than zero"),
      by: columnNames.optional(),
      values: someOf(scalarText),
      lateness: duration.prefault(0).describe("How long past its end a window waits, by its rows' times"),
      late: z.enum(["quarantine", "drop", "append"]).default("quarantine"),
      close_after_run: z.boolean().optional(),
    })
    .refine(
      ({ by = [], values }) => ![...by, ...Object.keys(values)].includes("time"),
      "makes the column time itself, so it cannot be in by or values",
    ),
);

const deadband = z.lazy(() =>
  z.strictObject({
    column: columnNames,
    threshold: z.number().min(0).default(0),
    by: columnNames.optional(),
    heartbeat: duration.optional(),
  }),
);

const alarm = z.lazy(() =>
  z
    .strictObject({
      when: scalarText.optional().describe("The condition that raises it"),
      clear: scalarText.optional().describe("The condition that clears it; by default, that `when` is false"),
      for: duration.optional().describe("How long `when` must hold first"),
      by: columnNames.optional(),
      stale: duration
        .refine((ms) => ms > 0, "must be more than zero")
        .optional()
        .describe("Also raise it when a series is quiet for this long"),
    })
    .refine(({ when, stale }) => (when ?? stale) !== undefined, "needs `when` or `stale`")
    .refine(
      (given) => given.when !== undefined || (given.clear ?? given.for) === undefined,
      "takes `clear` and `for` only with `when`",
    ),
);

export const transforms: StepDefinition[] = [
  transform("filter", "Keeps the rows for which a condition is true.", scalarText, { sql: true }),
  transform("select", "Keeps these columns, in this order.", columnNames),
  transform(
    "rename",
    "Renames columns, as old: new.",
    z.lazy(() => someOf(scalarText)),
  ),
  transform("drop", "Removes columns.", columnNames),
  transform(
    "derive",
    "Adds or replaces columns, as name: expression.",
    z.lazy(() => someOf(scalarText)),
    { sql: true },
  ),
  transform("cast", "Changes columns' types, as name: type.", cast),
  transform(
    "dedupe",
    "Keeps the first row of each key, across runs.",
    z.lazy(() => z.strictObject({ by: columnNames.optional(), remember: z.int().min(1).optional() })),
    { shorthand: "by" },
  ),
  transform("sort", "Orders a run's rows by columns, each of which may end in desc.", columnNames),
  transform(
    "union",
    "Merges the rows of several steps.",
    z.lazy(() => z.strictObject({})),
    { inputs: "many" },
  ),
  transform("join", "Adds the columns of the second input to the rows of the first that match.", join, {
    inputs: 2,
    shorthand: "on",
  }),
  transform(
    "aggregate",
    "Reduces a run's rows to one for each group.",
    z.lazy(() => z.strictObject({ by: columnNames.optional(), values: someOf(scalarText) })),
    { sql: ["values"] },
  ),
  transform("window", "Reduces rows to one for each stretch of time, across runs.", window, {
    sql: ["values"],
    // A series' last window stays open until a later row closes it.
    holds: async ({ close_after_run }: { close_after_run?: boolean }, { state }) =>
      !close_after_run && (await state("shape")) ? [{ reason: "open_window" }] : [],
  }),
  transform("deadband", "Keeps a reading only when it has moved.", deadband, { shorthand: "column" }),
  transform("alarm", "Gives a row when a condition starts to hold, and one when it ends.", alarm, {
    shorthand: "when",
    sql: ["when", "clear"],
    watchesClock: ({ stale, for: holdMs }: { stale?: number; for?: number }, isLive) =>
      stale !== undefined || (isLive && holdMs !== undefined),
  }),
  transform(
    "script",
    "Passes rows through a JavaScript module.",
    z.lazy(() => z.strictObject({ file: z.string().min(1), options: z.record(z.string(), z.unknown()).optional() })),
    { shorthand: "file", reaches: () => [{ needs: "script" }] },
  ),
  transform(
    "check",
    "Tests rows, and warns, quarantines or fails.",
    z.lazy(() => listOf(checkRule)),
    {
      sql: ["expression"],
      watchesClock: (rules: CheckRule[], isLive) => !isLive && rules.some((rule) => "freshness" in rule),
    },
  ),
  transform(
    "map",
    "Runs a source once for each row.",
    z.lazy(() =>
      z.strictObject({ step: z.record(z.string(), z.unknown()), parallel: z.int().min(1).max(64).default(4) }),
    ),
    { reaches: ({ step }: { step: InnerStep }, reachOf) => reachOf(step) },
  ),
];
