// The options of the live sources that bring text.
import { z } from "zod";
import { formatsFor } from "../../table/formats/registry.js";
import { name, scalarText, sourceTimezone, timeFormat } from "../definition/options.js";
import { reading } from "../steps/sources/reading-options.js";

const formats = (): string[] => [...formatsFor("message").flatMap((one) => (one.isolated ? [] : one.name)), "csv"];
/** The option, and the format that it is for. */
const particular = { header: "csv", delimiter: "csv", pattern: "lines", records: "json", precision: "line_protocol" };

// The return types of these schemas are the schemas themselves, so they are left to inference.
export function lineOptions() {
  const { columns, units, null_values, pattern, records } = reading();
  return {
    format: z.enum(formats()).default("lines"),
    time: scalarText.optional().describe("The field that has a row's time; its arrival by default"),
    time_format: timeFormat.optional(),
    timezone: sourceTimezone.optional().describe("The zone of times that name none; UTC by default"),
    header: z.array(scalarText).min(1).optional().describe("The columns' names, for CSV"),
    delimiter: z.string().length(1).optional(),
    precision: z.enum(["ns", "us", "ms", "s"]).optional(),
    sender: name.optional().describe("A column for the address that each row came from"),
    ...{ columns, units, null_values, pattern, records },
  };
}
export type LineOptions = z.output<z.ZodObject<ReturnType<typeof lineOptions>>>;

export function checkLineOptions(options: LineOptions, context: z.RefinementCtx): void {
  const report = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
  for (const [key, format] of Object.entries(particular)) {
    if (options[key as keyof LineOptions] !== undefined && options.format !== format)
      report(key, `does nothing for ${options.format}; it is for format ${format}`);
  }
  if (options.format === "csv" && !options.header)
    report("format", "csv needs `header`, since a stream has no first line");
}
