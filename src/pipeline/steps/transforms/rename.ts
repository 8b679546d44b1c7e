import { Fault } from "../../../../protocol/fault.js";
import { batchOf, type Columns, columnsOf, matchName, namesOf } from "../../../table/batch.js";
import { setColumn } from "../../../table/time-column.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";

export function open(newNames: Record<string, string>, context: StepContext): Step {
  return {
    push(batch) {
      const scope = scopeOf(batch, context);
      const renamed = new Map(
        Object.entries(newNames).map(([old, name]) => [
          matchName(namesOf(batch), old),
          { name, column: scope.column(old) },
        ]),
      );
      const columns: Columns = new Map();
      for (const [old, kept] of columnsOf(batch)) {
        if (old === "_nanos" && renamed.has("time")) continue;
        const { name, column } = renamed.get(old) ?? { name: old, column: kept };
        if (matchName([...columns.keys()], name) !== undefined) {
          throw new Fault(
            "usage",
            "column_clash",
            `Two columns would be called ${name}.`,
            "Drop or rename the other one.",
          );
        }
        if (renamed.has(old)) setColumn(columns, name, column);
        else columns.set(name, column);
      }
      return context.emit(batchOf(columns));
    },
  };
}
