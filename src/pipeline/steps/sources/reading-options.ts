// The options that the sources of text have in common.

import { z } from "zod";
import { formatsFor } from "../../../table/formats/registry.js";
import {
  columnNames,
  columnType,
  listOf,
  regularExpression,
  scalarText,
  someOf,
  sourceTimezone,
  timeFormat,
} from "../../definition/options.js";

/** YAML reads a bare `null` as nothing, and `.nan` as a number. */
const marker = z.preprocess((value) => (value === null || Number.isNaN(value) ? String(value) : value), scalarText);

export const encoding = () =>
  z.string().transform((label, context) => {
    try {
      return new TextDecoder(label).encoding;
    } catch {
      context.addIssue({ code: "custom", message: "must be an encoding such as windows-1252 or utf-16le" });
      return z.NEVER;
    }
  });

/** How a source's records become typed rows. */
// The return types of these schemas are the schemas themselves, so they are left to inference.
export const reading = () => ({
  time: columnNames.optional().describe("The column that becomes `time`, or a date and a time of day"),
  time_format: timeFormat.optional(),
  timezone: sourceTimezone.optional().describe("The zone of times that name none; UTC by default"),
  columns: someOf(columnType).optional().describe("Types for columns, in place of inferred ones"),
  units: someOf(scalarText).optional().describe("Units for columns, where the source gives none"),
  null_values: z
    .union([listOf(marker), someOf(listOf(marker))])
    .optional()
    .describe("What the source writes for a missing value: a list, or a list for each column"),
  bad_cells: z
    .enum(["quarantine", "keep"])
    .optional()
    .describe("With keep, a cell that does not fit costs only itself"),
  decimal: z.enum([".", ","]).optional(),
  delimiter: z
    .string()
    .regex(/^([\t -!#-~]|spaces)$/, 'must be one character, such as ";" or "\\t", or the word spaces')
    .optional(),
  header: z.array(scalarText).min(1).optional().describe("The columns' names, for CSV with no header"),
  skip: z.int().min(0).max(10_000).optional().describe("Lines above the header"),
  header_rows: z
    .array(z.enum(["names", "units", "other"]))
    .max(100)
    .refine((rows) => rows.includes("names"), "needs a row of names")
    .optional()
    .describe("What each line of a header with several is"),
  comment: z
    .string()
    .regex(/^[!#-/:-@\\^-`|~]$/, 'must be one sign, such as "#"')
    .optional()
    .describe("Starts a line that is no row"),
  short_rows: z.boolean().optional().describe("Whether a row may leave out its last fields"),
  long_rows: z.boolean().optional().describe("Whether a row may have more fields than the header"),
  record_start: regularExpression.optional().describe("Matches the first line of a record that can have several"),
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
      .filter((other) => (key === "encoding" ? !other.file && !other.unpack : other.options?.includes(key)))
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
