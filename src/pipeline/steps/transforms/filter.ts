import { keep } from "../../../table/batch.js";
import { Reasons } from "../../../table/convert.js";
import { bindTest, checkExpression, scopeOf } from "../../expression/evaluate.js";
import { parseExpression } from "../../expression/parse.js";
import type { OptionProblem, Step, StepContext } from "../../step.js";

export const check = (text: string): Promise<OptionProblem[]> => checkExpression(text, [], bindTest);

export async function open(text: string, context: StepContext): Promise<Step> {
  const condition = await parseExpression(text);
  const now = context.system.clock.now();
  return {
    async push(batch) {
      const { at } = bindTest(condition, scopeOf(batch, context, now));
      const reasons = new Reasons();
      const kept = keep(batch, (row) => reasons.attempt(row, text, at) === true);
      context.reject(batch, reasons);
      await context.emit(kept);
    },
  };
}
