import { z } from "zod";
import type { Hold } from "../../../../../protocol/declaration.js";
import { duration } from "../../../../platform/settings/units.js";
import { formatOfExtension } from "../../../../table/formats/registry.js";
import { formatName, scalarText } from "../../../definition/options.js";
import type { StepDefinition } from "../../../step.js";
import { nothingNew } from "../../nothing-new.js";
import { encoding, onlyWhatApplies, reading } from "../reading-options.js";

const options = z.lazy(() =>
  z
    .strictObject({
      glob: z.string().min(1),
      format: formatName("file").optional().describe("From each file's extension by default"),
      encoding: encoding().optional(),
      settle: duration
        .prefault("5s")
        .describe("How long a file must be unchanged before an unfinished last line counts"),
      reread: z.boolean().optional().describe("Read every file whole in every run, as for a list of items"),
      file_column: z.string().min(1).optional().describe("A column to add, with each row's file name"),
      members: z.string().min(1).optional().describe("A glob for the files to read in a zip or tar archive"),
      sheet: scalarText.optional().describe("The name of a workbook's sheet, or a glob"),
      ...reading(),
    })
    .superRefine((options, context) => {
      const extension = options.glob.split(".").at(-1) ?? "";
      const isNamed = formatOfExtension(extension)?.name === extension;
      onlyWhatApplies(options, options.format ?? (isNamed ? extension : undefined), context);
    }),
);
export type ReadFilesOptions = z.output<typeof options>;

export const readFiles: StepDefinition<ReadFilesOptions> = {
  name: "read_files",
  summary: "Reads each file once, and follows those that grow or rotate.",
  inputs: 0,
  shorthand: "glob",
  options,
  implementation: new URL("./read-files.js", import.meta.url),
  reaches: ({ glob }) => [{ glob }],
  holds: async (_, { state }) => (await state("holds")) as Hold[] | undefined,
  idle: async ({ glob, reread }, scope) => !reread && nothingNew(glob, true, scope),
};
