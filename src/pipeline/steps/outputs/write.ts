import type { TableOptions } from "../../../table/writers/output.js";
import { TableWriter } from "../../../table/writers/table-writer.js";
import type { Step, StepContext } from "../../step.js";

export function open(options: TableOptions, context: StepContext): Step {
  const { run, folder, system } = context;
  const partition = options.partition ?? (run.protocol === "arc" ? "hour" : "none");
  const writer = new TableWriter({ ...options, partition }, folder, system);
  return {
    push(batch) {
      if (!run.preview) writer.add(batch);
      return context.emit(batch);
    },
    save: async () => context.output(...writer.finish()),
  };
}
