import { take } from "../../../table/batch.js";
import { valuesOf } from "../../../table/column.js";
import { concat } from "../../../table/concat.js";
import { compareValues } from "../../../table/types.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";
import { batchRows, Held } from "./held.js";

export function open(by: string[], context: StepContext): Step {
  const held = new Held(context, 100);
  return {
    holdsRows: true,
    push: async (batch) => held.add(batch),
    async end() {
      if (held.isEmpty) return;
      const all = concat(held.take());
      const keys = by.map((term) => ({
        values: valuesOf(scopeOf(all, context).column(term.replace(/\s+(asc|desc)$/i, ""))),
        sign: /\sdesc$/i.test(term) ? -1 : 1,
      }));
      const order = Array.from({ length: all.numRows }, (_, row) => row).sort((a, b) => {
        for (const { values, sign } of keys) {
          const x = values[a] ?? null;
          const y = values[b] ?? null;
          const gap = x === null || y === null ? Number(x === null) - Number(y === null) : compareValues(x, y) * sign;
          if (gap !== 0) return gap;
        }
        return 0;
      });
      for (let start = 0; start < order.length; start += batchRows)
        await context.emit(take(all, order.slice(start, start + batchRows)));
      held.release();
    },
  };
}
