import { z } from "zod";
import { duration } from "../../../../platform/settings/units.js";
import { formatName, scalarText, someOf } from "../../../definition/options.js";
import type { StepDefinition } from "../../../step.js";
import { onlyWhatApplies, reading } from "../reading-options.js";

const options = z.lazy(() =>
  z
    .strictObject({
      run: z.array(scalarText, "must be a list of the program and its arguments, since there is no shell").min(1),
      env: someOf(scalarText).optional(),
      format: formatName("stream").default("lines"),
      stop_after: duration.optional().describe("Stop a program that would go on for ever, and keep its output"),
      ...reading(),
    })
    .superRefine((options, context) => onlyWhatApplies(options, options.format, context)),
);
export type CommandOptions = z.output<typeof options>;

export const command: StepDefinition<CommandOptions> = {
  name: "command",
  summary: "Runs a program, with no shell, and reads its output.",
  inputs: 0,
  shorthand: "run",
  options,
  implementation: new URL("./command.js", import.meta.url),
  reaches: () => [{ needs: "command" }],
};
