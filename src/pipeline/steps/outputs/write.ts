import { aligned } from "../../../table/align.js";
import type { Batch } from "../../../table/batch.js";
import type { TableOptions } from "../../../table/writers/output.js";
import { TableWriter } from "../../../table/writers/table-writer.js";
import type { Step, StepContext } from "../../step.js";

const mostHeldBytes = 4 << 20;

export function open(options: TableOptions, context: StepContext): Step {
  const { run, folder, system } = context;
  const partition = options.partition ?? (run.protocol === "arc" ? "hour" : "none");
  const writer = new TableWriter({ ...options, partition }, folder, system);
  // A live batch has the columns and types of whatever came in that second, and each schema would get its own file.
  const held: Batch[] = [];
  let heldBytes = 0;
  function release(): void {
    for (const batch of aligned(held.splice(0))) writer.add(batch);
    heldBytes = 0;
  }
  function hold(batch: Batch): void {
    held.push(batch);
    heldBytes += batch.data.byteLength + batch.numCols * 1024;
    if (heldBytes > mostHeldBytes) release();
  }
  return {
    push(batch) {
      if (run.isLive && !run.preview) hold(batch);
      else if (!run.preview) writer.add(batch);
      return context.emit(batch);
    },
    async save() {
      release();
      context.output(...writer.finish());
    },
  };
}
