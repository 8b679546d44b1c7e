import { batchOf, columnsOf, matchName } from "../../../table/batch.js";
import { Reasons } from "../../../table/convert.js";
import { setColumn } from "../../../table/time-column.js";
import { checkExpression, evaluate, scopeOf } from "../../expression/evaluate.js";
import { parseExpression } from "../../expression/parse.js";
import type { OptionProblem, Step, StepContext } from "../../step.js";

type Options = Record<string, string>;

export async function check(options: Options): Promise<OptionProblem[]> {
  return (await Promise.all(Object.entries(options).map(([name, text]) => checkExpression(text, [name])))).flat();
}

export async function open(options: Options, context: StepContext): Promise<Step> {
  const derived = await Promise.all(
    Object.entries(options).map(async ([name, text]) => [name, await parseExpression(text)] as const),
  );
  const now = context.system.clock.now();
  return {
    push(batch) {
      const reasons = new Reasons();
      const columns = columnsOf(batch);
      // Each expression sees the columns that those above it have made.
      for (const [name, expression] of derived) {
        const column = evaluate(name, expression, scopeOf(batchOf(columns), context, now), batch.numRows, reasons);
        setColumn(columns, matchName([...columns.keys()], name) ?? name, column);
      }
      return context.emit(context.reject(batch, reasons, batchOf(columns)));
    },
  };
}
