// The options that the sources of text have in common.

import { z } from "zod";
import { formatsFor } from "../../../table/formats/registry.js";
import {
  columnNames,
  columnType,
  regularExpression,
  scalarText,
  someOf,
  timeFormat,
  timezone,
} from "../../definition/options.js";

/** How a source's records become typed rows. */
// The return types of these schemas are the schemas themselves, so they are left to inference.
export const reading = () => ({
  time: columnNames.optional().describe("The column that becomes `time`, or a date and a time of day"),
  time_format: timeFormat.optional(),
  timezone: timezone.optional().describe("The zone of times that name none; UTC by default"),
  columns: someOf(columnType).optional().describe("Types for columns, in place of inferred ones"),
  decimal: z.enum([".", ","]).optional(),
  delimiter: z
    .string()
    .regex(/^[\t -!#-~]$/, 'must be one character, such as ";" or "\\t"')
    .optional(),
  header: z.array(scalarText).min(1).optional().describe("The columns' names, for CSV with no header"),
  skip: z.int().min(0).max(10_000).optional().describe("Lines above the header"),
  records: z.string().min(1).optional().describe("The path of the rows in a JSON document"),
  pattern: regularExpression
    .refine((text) => /\(\?<\w/.test(text), "needs named groups, such as (?<level>\\w+)")
    .optional(),
});

/** Refuses the options that do nothing for the source's format. */
export function onlyWhatApplies(
  options: Record<string, unknown>,
  format: string | undefined,
  context: z.RefinementCtx,
): void {
  for (const key of Object.keys(options)) {
    const formats = formatsFor("file")
      .filter((other) => (key === "encoding" ? !other.file : other.options?.includes(key)))
      .map(({ name }) => name);
    if (options[key] === undefined || format === undefined || formats.length === 0 || formats.includes(format))
      continue;
    context.addIssue({
      code: "custom",
      path: [key],
      message: `does nothing for ${format}; it is for format ${formats.join(" or ")}`,
    });
  }
}
