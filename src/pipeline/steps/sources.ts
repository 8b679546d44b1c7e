import { z } from "zod";
import { duration } from "../../config/units.js";
import { columnType, regularExpression, scalarText, someOf, timeFormat, timezone } from "../definition/options.js";
import { fileFormats } from "../files/format-of.js";
import { digestOfListing, listFiles } from "../files/list.js";
import type { StepDefinition, StepScope } from "../step.js";

/** How a source's records become typed rows. */
// The return types of these schemas are the schemas themselves, so they are left to inference.
const reading = () => ({
  time: scalarText.optional().describe("The column that becomes `time`"),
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

const formatsOfOption = {
  delimiter: ["csv", "tsv"],
  header: ["csv", "tsv"],
  skip: ["csv", "tsv"],
  decimal: ["csv", "tsv", "lines"],
  records: ["json"],
  pattern: ["lines"],
  encoding: ["csv", "tsv", "json", "ndjson", "lines"],
};

/** Refuses the options that do nothing for the source's format. */
function onlyWhatApplies(options: Record<string, unknown>, format: string | undefined, context: z.RefinementCtx): void {
  for (const [key, formats] of Object.entries(formatsOfOption)) {
    if (options[key] === undefined || format === undefined || formats.includes(format)) continue;
    context.addIssue({
      code: "custom",
      path: [key],
      message: `does nothing for ${format}; it is for format ${formats.join(" or ")}`,
    });
  }
}

const encoding = () =>
  z.string().transform((label, context) => {
    try {
      return new TextDecoder(label).encoding;
    } catch {
      context.addIssue({ code: "custom", message: "must be an encoding such as windows-1252 or utf-16le" });
      return z.NEVER;
    }
  });

const readFiles = z.lazy(() =>
  z
    .strictObject({
      glob: z.string().min(1),
      format: z.enum(fileFormats).optional().describe("From each file's extension by default"),
      encoding: encoding().optional(),
      settle: duration
        .prefault("5s")
        .describe("How long a file must be unchanged before an unfinished last line counts"),
      file_column: z.string().min(1).optional().describe("A column to add, with each row's file name"),
      ...reading(),
    })
    .superRefine((options, context) => {
      const format = options.format ?? fileFormats.find((name) => options.glob.endsWith(`.${name}`));
      onlyWhatApplies(options, format, context);
    }),
);
export type ReadFilesOptions = z.output<typeof readFiles>;

/** Whether no file has come, gone or changed since a run dealt with them all. */
export async function nothingNew(glob: string, rotated: boolean, { node, digest, state }: StepScope): Promise<boolean> {
  const [files, dealtWith] = [await listFiles(glob, node.dir, rotated), await state("listing")];
  return (files.length === 0 && dealtWith === undefined) || digestOfListing(files, digest) === dealtWith;
}

export const sources: StepDefinition[] = [
  {
    name: "read_files",
    summary: "Reads each file once, and follows those that grow or rotate.",
    inputs: 0,
    shorthand: "glob",
    options: readFiles,
    implementation: new URL("./sources/read-files.js", import.meta.url),
    idle: ({ glob }: ReadFilesOptions, scope) => nothingNew(glob, true, scope),
  },
];
