import { Fault } from "../../../../protocol/fault.js";
import { batchOf, columnsOf, matchName, namesOf } from "../../../table/batch.js";
import type { Step, StepContext } from "../../step.js";

export function open(names: string[], context: StepContext): Step {
  return {
    push(batch) {
      const columns = columnsOf(batch);
      for (const name of names) {
        // A misspelled name must not let through what was meant to stay on the device.
        context.column(batch, name);
        columns.delete(matchName(namesOf(batch), name) ?? "");
      }
      if (!columns.has("time")) columns.delete("_nanos");
      if (columns.size === 0) throw new Fault("usage", "no_columns", "No column would be left.", "Drop fewer.");
      return context.emit(batchOf(columns));
    },
  };
}
