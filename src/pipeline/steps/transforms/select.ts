import { batchOf, columnsOf } from "../../../table/batch.js";
import type { Step, StepContext } from "../../step.js";

export function open(names: string[], context: StepContext): Step {
  return {
    push(batch) {
      const columns = new Map(names.map((name) => [name, context.column(batch, name)]));
      const nanos = columnsOf(batch).get("_nanos");
      if (nanos && columns.has("time")) columns.set("_nanos", nanos);
      return context.emit(batchOf(columns));
    },
  };
}
