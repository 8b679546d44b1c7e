import { Fault } from "../../../protocol/fault.js";
import { suggestion } from "../../platform/text/suggest.js";
import type { Batch } from "../../table/batch.js";
import { type Column, columnOf, readerOf, typeOf } from "../../table/column.js";
import type { Reasons } from "../../table/convert.js";
import { withNanos } from "../../table/time-column.js";
import type { OptionProblem, StepContext } from "../step.js";
import { functions } from "./functions.js";
import { cast, constantOf, type Operand } from "./operand.js";
import { operators, type Signature } from "./operators.js";
import { badExpression, type Expression, parseExpression } from "./parse.js";

const signatures = new Map<string, Signature>(Object.entries({ ...operators, ...functions }));

export interface Scope {
  column(name: string): Column;
  /** What `now()` gives: one time for a whole step, whatever its batches. */
  now: number;
  /** Called when a comparison meets NaN. */
  metNaN?(column: string | undefined): void;
}

/** The steps that have said so in this run. */
const toldOfNaN = new WeakSet<object>();

/** In a scope, `time` has its `_nanos` in it, so that no step takes two times a nanosecond apart for one. */
export function scopeOf(
  batch: Batch,
  context: Pick<StepContext, "column"> & Partial<Pick<StepContext, "log">>,
  now = 0,
): Scope {
  const metNaN = (column = "a value"): void => {
    if (toldOfNaN.has(context)) return;
    toldOfNaN.add(context);
    const rule = "NaN counts as greater than every number, as in SQL";
    context.log?.(
      "warn",
      `A comparison met NaN in ${column}. ${rule}. If it means "missing", add NaN to the source's null_values.`,
    );
  };
  return { now, metNaN, column: (name) => withNanos(batch, name, context.column(batch, name)) };
}

export function bind(expression: Expression, scope: Scope): Operand {
  if (expression.kind === "literal") return constantOf(expression.type, expression.value);
  if (expression.kind === "cast") return cast(bind(expression.argument, scope), expression.to);
  if (expression.kind === "column") {
    const column = scope.column(expression.name);
    return { type: typeOf(column), at: readerOf(column) };
  }
  const { name, args } = expression;
  const signature = signatures.get(name);
  if (!signature) {
    const hint = name === "&&" ? "Write AND. " : suggestion(name, Object.keys(functions));
    throw badExpression(`There is no function or operator ${name} here.`, `${hint}See docs/reference/expressions.md.`);
  }
  const [fewest, most] = signature.arity;
  if (args.length < fewest || args.length > most)
    throw badExpression(`${name} does not take ${args.length} arguments.`);
  const operands = args.map((arg) => (/^([<>]=?|<>|=)$/.test(name) ? watched(arg, scope) : bind(arg, scope)));
  return signature.bind(operands as never, scope.now);
}

/** A side of a comparison, which tells the scope of NaN: `kw > 5000` is true of it, to most people's surprise. */
function watched(expression: Expression, scope: Scope): Operand {
  const operand = bind(expression, scope);
  if (operand.type !== "double" || operand.constant) return operand;
  const at: Operand["at"] = (row) => {
    const value = operand.at(row);
    if (Number.isNaN(value)) scope.metNaN?.(expression.kind === "column" ? expression.name : undefined);
    return value;
  };
  return { ...operand, at };
}

/** Works out a column. A row that fails gets null and a reason. */
export function evaluate(name: string, expression: Expression, scope: Scope, rows: number, reasons: Reasons): Column {
  if (expression.kind === "column") return scope.column(expression.name);
  const { type, at } = bind(expression, scope);
  return columnOf(
    type,
    Array.from({ length: rows }, (_, row) => reasons.attempt(row, name, at)),
  );
}

export function bindTest(expression: Expression, scope: Scope): Operand {
  const test = bind(expression, scope);
  if (test.type === "boolean" || test.type === "null") return test;
  throw badExpression(
    `The condition gives ${test.type}, not true or false.`,
    "Compare it with something, as in value > 50.",
  );
}

/** The mistakes that show without data: syntax, unknown functions, and types that no columns could make right. */
export async function checkExpression(
  text: string,
  path: OptionProblem["path"],
  use: (expression: Expression, scope: Scope) => unknown = bind,
): Promise<OptionProblem[]> {
  try {
    use(await parseExpression(text), { now: 0, column: () => columnOf("null", []) });
    return [];
  } catch (error) {
    const { message, remedy } = Fault.from(error);
    return [{ path, message, remedy }];
  }
}
