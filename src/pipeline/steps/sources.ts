import { z } from "zod";
import { duration, size } from "../../platform/settings/units.js";
import {
  columnNames,
  columnType,
  regularExpression,
  scalarText,
  someOf,
  tableName,
  timeFormat,
  timezone,
} from "../definition/options.js";
import { fileFormats } from "../files/format-of.js";
import { digestOfListing, listFiles } from "../files/list.js";
import type { PipelineOptions, StepDefinition, StepScope } from "../step.js";

/** How a source's records become typed rows. */
// The return types of these schemas are the schemas themselves, so they are left to inference.
const reading = () => ({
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
      reread: z.boolean().optional().describe("Read every file whole in every run, as for a list of items"),
      file_column: z.string().min(1).optional().describe("A column to add, with each row's file name"),
      ...reading(),
    })
    .superRefine((options, context) => {
      const format = options.format ?? fileFormats.find((name) => options.glob.endsWith(`.${name}`));
      onlyWhatApplies(options, format, context);
    }),
);
export type ReadFilesOptions = z.output<typeof readFiles>;

const textFormats = ["json", "ndjson", "csv", "tsv", "lines"] as const;

const paging = () =>
  z
    .strictObject({
      next: z.string().min(1).optional().describe("The path in the body of the next page's cursor or URL"),
      param: z.string().min(1).optional().describe("The query parameter that takes the cursor or page number"),
      first: z.int().optional().describe("The first page's number, where pages are numbered"),
      resume: z.boolean().optional().describe("Go on from the last page in the next run"),
    })
    .refine(
      ({ next, param, first }) => (first === undefined ? !param || next : param && !next),
      "needs `next` (with `param` for a cursor), or `param` and `first`",
    )
    .refine(({ first, resume }) => !(resume && first !== undefined), "cannot resume numbered pages; use `since`");

const readHttp = z.lazy(() =>
  z
    .strictObject({
      url: z.url({ protocol: /^https?$/, error: "must be a URL that starts with http:// or https://" }),
      query: someOf(scalarText).optional(),
      headers: someOf(
        scalarText.refine((text) => /^[\t -~]*$/.test(text), "must be plain ASCII on one line"),
      ).optional(),
      format: z.enum(textFormats).default("json"),
      page: paging().optional(),
      since: z.strictObject({ column: scalarText, param: z.string().min(1), start: scalarText.optional() }).optional(),
      max_pages: z.int().min(1).default(1000),
      max_body: size.prefault("16MiB"),
      timeout: duration.prefault("60s"),
      ...reading(),
    })
    .superRefine((options, context) => {
      onlyWhatApplies(options, options.format, context);
      const { page, since, format } = options;
      if (page?.resume && since)
        context.addIssue({ code: "custom", path: ["since"], message: "cannot be used with page.resume" });
      if ((page?.next || page?.resume) && format !== "json")
        context.addIssue({ code: "custom", path: ["page"], message: "needs format json for `next` and `resume`" });
    }),
);
export type ReadHttpOptions = z.output<typeof readHttp>;

const command = z.lazy(() =>
  z
    .strictObject({
      run: z.array(scalarText, "must be a list of the program and its arguments, since there is no shell").min(1),
      env: someOf(scalarText).optional(),
      format: z.enum(textFormats).default("lines"),
      stop_after: duration.optional().describe("Stop a program that would go on for ever, and keep its output"),
      ...reading(),
    })
    .superRefine((options, context) => onlyWhatApplies(options, options.format, context)),
);
export type CommandOptions = z.output<typeof command>;

/** A role says where its tables' files are. */
export function readTable(tableFiles: NonNullable<PipelineOptions["tableFiles"]>): StepDefinition<{ table: string }> {
  return {
    name: "read_table",
    summary: "Reads the rows that have been added to one of this node's tables.",
    inputs: 0,
    shorthand: "table",
    options: z.lazy(() => z.strictObject({ table: tableName })),
    implementation: new URL("./sources/read-table.js", import.meta.url),
    answer: (question, { table }, { node }) => tableFiles(node, table, (question as { after?: string }).after),
    async idle({ table }, { node, state }) {
      return (await tableFiles(node, table, (await state(`cursor ${table}`)) as string | undefined)).length === 0;
    },
  };
}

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
    idle: async ({ glob, reread }: ReadFilesOptions, scope) => !reread && nothingNew(glob, true, scope),
  },
  {
    name: "read_http",
    summary: "Pages through a REST API.",
    inputs: 0,
    shorthand: "url",
    options: readHttp,
    implementation: new URL("./sources/read-http.js", import.meta.url),
  },
  {
    name: "read_system",
    summary: "Samples this machine's CPU, memory, disk and network.",
    inputs: 0,
    options: z.lazy(() => z.strictObject({ disk: z.string().min(1).optional() })),
    implementation: new URL("./sources/read-system.js", import.meta.url),
  },
  {
    name: "command",
    summary: "Runs a program, with no shell, and reads its output.",
    inputs: 0,
    shorthand: "run",
    options: command,
    implementation: new URL("./sources/command.js", import.meta.url),
  },
];
