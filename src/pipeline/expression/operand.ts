import { converter, parserOf, rangeOf } from "../../table/convert.js";
import { plainNumber, toScaled } from "../../table/numbers.js";
import {
  commonType,
  decimalType,
  isExact,
  isNumeric,
  Misfit,
  scaleOf,
  type Type,
  type Value,
} from "../../table/types.js";
import { badExpression } from "./parse.js";

/** An expression bound to one batch. `at` throws a `Misfit` for a row that it cannot work out. */
export interface Operand {
  type: Type;
  at(row: number): Value;
  constant?: boolean;
}

export const constantOf = (type: Type, value: Value): Operand => ({ type, at: () => value, constant: true });

/** A function of values that gives null if any of them is null. */
export function strict<Args extends unknown[]>(
  type: Type,
  args: Operand[],
  apply: (...values: Args) => Value,
): Operand {
  const call = apply as unknown as (...values: Value[]) => Value;
  const [a, b] = args;
  let at = (row: number): Value => {
    const values = args.map((arg) => arg.at(row));
    return values.includes(null) ? null : call(...values);
  };
  if (a && b && args.length === 2) {
    at = (row) => {
      const x = a.at(row);
      const y = b.at(row);
      return x === null || y === null ? null : call(x, y);
    };
  }
  if (!args.every((arg) => arg.constant)) return { type, at };
  try {
    return constantOf(type, at(0));
  } catch (error) {
    throw error instanceof Misfit ? badExpression(`${error.message}.`, "Correct that value.") : error;
  }
}

export function cast(operand: Operand, to: Type): Operand {
  if (operand.type === to) return operand;
  const convert = operand.type === "text" && isExact(to) ? roundingParser(to) : converter(operand.type, to);
  if (!convert) throw badExpression(`A value of type ${operand.type} is used where ${to} is needed.`);
  return strict(to, [operand], convert as (value: Value) => Value);
}

/** A cast rounds, where a source would refuse the value. */
function roundingParser(to: Type): (text: string) => Value {
  const [inRange, refuse, scale] = [rangeOf(to), parserOf(to), scaleOf(to)];
  return (text) => {
    const plain = plainNumber(text);
    return plain === undefined ? refuse(text) : inRange(toScaled(plain, scale, true));
  };
}

/** Text is read as a number where one is needed. */
export function numeric(operand: Operand): Operand {
  if (isNumeric(operand.type)) return operand;
  if (operand.type === "null") return constantOf("integer", null);
  if (operand.type === "text") return cast(operand, "double");
  throw badExpression(`A value of type ${operand.type} is used as a number.`);
}

/** Casts operands to one type. When compared, text takes the others' type; as a result, they become text. */
export function unite(operands: Operand[], use: "compare" | "result"): Operand[] {
  const hasTextColumn = operands.some(({ type, constant }) => type === "text" && !constant);
  const others = operands.map(({ type }) => type).filter((type) => type !== "text");
  let common = others.reduce((a, b) => {
    const both = commonType(a, b);
    if (!both) throw badExpression(`Values of types ${a} and ${b} cannot be compared or mixed.`, "Cast one of them.");
    return both;
  }, "null" as Type);
  const anyText = operands.some(({ type }) => type === "text");
  if (anyText && (common === "null" || (use === "result" && (hasTextColumn || isNumeric(common))))) common = "text";
  else if (anyText && isExact(common)) common = decimalType(18);
  else if (anyText && use === "compare" && common === "timestamp") common = "timestamp_ns";
  return operands.map((operand) => cast(operand, common));
}
