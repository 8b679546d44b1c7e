import { batchOf, columnsOf, matchName, namesOf } from "../../../table/batch.js";
import { convertColumn, Reasons } from "../../../table/convert.js";
import { type TimeOptions, TimeParser } from "../../../table/time.js";
import { setColumn } from "../../../table/time-column.js";
import type { Type } from "../../../table/types.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";

export function open(options: Record<string, TimeOptions & { type: Type }>, context: StepContext): Step {
  const casts = Object.entries(options).map(([name, { type, ...time }]) => ({
    name,
    type,
    times: new TimeParser(time),
  }));
  return {
    push(batch) {
      const reasons = new Reasons();
      const columns = columnsOf(batch);
      const scope = scopeOf(batch, context);
      for (const { name, type, times } of casts) {
        const target = matchName(namesOf(batch), name) ?? name;
        // `time` keeps any finer digits, in `_nanos`.
        const to = target === "time" && type === "timestamp" ? "timestamp_ns" : type;
        setColumn(columns, target, convertColumn(name, scope.column(name), to, reasons, { times }));
      }
      return context.emit(context.reject(batch, reasons, batchOf(columns)));
    },
  };
}
