import { Fault } from "../../../../protocol/fault.js";
import { plural } from "../../../platform/text/format.js";
import type { Batch } from "../../../table/batch.js";
import { Reasons } from "../../../table/convert.js";
import { bindTest, checkExpression } from "../../expression/evaluate.js";
import type { OptionProblem, Step, StepContext } from "../../step.js";
import type { CheckRule } from "../transforms.js";
import { Held } from "./held.js";
import { type Rule, ruleOf } from "./rules.js";

export async function check(rules: CheckRule[]): Promise<OptionProblem[]> {
  const problems = rules.map(({ expression }, index) =>
    expression ? checkExpression(expression, [index, "expression"], bindTest) : [],
  );
  return (await Promise.all(problems)).flat();
}

class Check implements Step {
  readonly holdsRows: boolean;
  readonly #failures = new Map<Rule, { count: number; first: string }>();
  /** Rows that wait for the run's count. */
  readonly #held?: Held;
  #rows = 0;

  constructor(
    private readonly rules: Rule[],
    private readonly context: StepContext,
  ) {
    if (rules.some((rule) => rule.action === "quarantine" && rule.holdsRows)) this.#held = new Held(context);
    // A check that fails must leave nothing of its run behind.
    this.holdsRows = this.#held !== undefined || rules.some(({ action }) => action === "fail");
  }

  async push(batch: Batch): Promise<void> {
    this.#rows += batch.numRows;
    const reasons = new Reasons();
    for (const rule of this.rules) {
      const problemAt = rule.bind?.(batch, reasons);
      for (let row = 0; problemAt && row < batch.numRows; row++) {
        const problem = problemAt(row);
        if (problem === undefined) continue;
        this.#failed(rule, problem);
        if (rule.action === "quarantine") reasons.add(row, `${rule.name}: ${problem}`);
      }
    }
    const passed = this.context.reject(batch, reasons);
    if (this.#held) this.#held.add(passed);
    else await this.context.emit(passed);
  }

  async end(): Promise<void> {
    let reason: string | undefined;
    for (const rule of this.context.run.trigger === "replay" ? [] : this.rules) {
      const problem = rule.atEnd?.(this.#rows);
      if (problem === undefined) continue;
      this.#failed(rule, problem);
      if (rule.action === "quarantine" && rule.holdsRows) reason ??= `${rule.name}: ${problem}`;
    }
    for (const batch of this.#held?.take() ?? []) {
      const reasons = new Map(
        reason === undefined ? [] : Array.from({ length: batch.numRows }, (_, row) => [row, reason as string]),
      );
      await this.context.emit(this.context.reject(batch, reasons));
    }
  }

  async save(): Promise<void> {
    for (const rule of this.rules) {
      rule.save?.();
      const { name, action } = rule;
      const { count = 0, first } = this.#failures.get(rule) ?? {};
      if (this.#rows + count > 0) this.context.checked({ check: name, action, failed: count });
      if (count > 0 && action === "warn")
        this.context.log("warn", `${name} failed ${plural(count, "time")}: ${first}.`);
    }
    this.#failures.clear();
  }

  #failed(rule: Rule, problem: string): void {
    if (rule.action === "fail") {
      const remedy = "Nothing was stored. Correct the data, or set this check's action to warn or quarantine.";
      const details = { check: { step: this.context.id, check: rule.name, action: "fail", failed: 1 } };
      throw new Fault("bad_data", "check_failed", `${rule.name}: ${problem}.`, remedy, { details });
    }
    const failures = this.#failures.get(rule) ?? { count: 0, first: problem };
    failures.count++;
    this.#failures.set(rule, failures);
  }
}

export async function open(written: CheckRule[], context: StepContext): Promise<Step> {
  // `unique` goes last, so that a row which is rejected for something else does not use up its key.
  const ordered = written.toSorted((a, b) => Number("unique" in a) - Number("unique" in b));
  return new Check(await Promise.all(ordered.map((rule) => ruleOf(rule, context))), context);
}
