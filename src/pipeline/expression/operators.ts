import { rangeOf } from "../../table/convert.js";
import { rescale } from "../../table/numbers.js";
import {
  compareValues,
  decimalType,
  isTemporal,
  maxDigits,
  scaleOf,
  type Type,
  type Value,
} from "../../table/types.js";
import { cast, constantOf, numeric, type Operand, strict, unite } from "./operand.js";

export interface Signature {
  /** The fewest and the most arguments. */
  arity: [number, number];
  bind(args: [Operand, Operand, Operand] & Operand[], now: number): Operand;
}
type Present = NonNullable<Value>;

const binary = (bind: (a: Operand, b: Operand) => Operand): Signature => ({
  arity: [2, 2],
  bind: ([a, b]) => bind(a, b),
});
const variadic = (bind: (args: Operand[]) => Operand): Signature => ({ arity: [1, Infinity], bind });
const comparison = (test: (order: number) => boolean): Signature =>
  binary((a, b) => strict("boolean", unite([a, b], "compare"), (x: Present, y: Present) => test(compareValues(x, y))));
const doubles = (args: Operand[]): Operand[] => args.map((arg) => cast(numeric(arg), "double"));

function arithmetic(
  onExact: (a: bigint, b: bigint) => bigint | null,
  onDouble: (a: number, b: number) => Value,
  args: Operand[],
): Operand {
  const united = unite(args.map(numeric), "result");
  const type = united[0]?.type as Type;
  if (type === "double") return strict(type, united, onDouble);
  const inRange = rangeOf(type);
  return strict(type, united, (a: bigint, b: bigint) => {
    const result = onExact(a, b);
    return result === null ? null : inRange(result);
  });
}

const placesOf = (type: Type): number => (type === "timestamp_ns" ? 9 : 6);
export const asTimestamp = (operand: Operand): Operand =>
  operand.type === "timestamp_ns" ? operand : cast(operand, "timestamp");

/** A number that is added to a time counts seconds. */
function shift(time: Operand, seconds: Operand, sign: bigint): Operand {
  const start = asTimestamp(time);
  const inRange = rangeOf(start.type);
  const length = cast(numeric(seconds), decimalType(placesOf(start.type)));
  return strict(start.type, [start, length], (a: bigint, b: bigint) => inRange(a + sign * b));
}

/** A column that has held nothing yet could be a time or a number, and so could its sum. */
const isUnknown = (a: Operand, b: Operand): boolean => a.type === "null" || b.type === "null";

function subtract(a: Operand, b: Operand): Operand {
  if (isUnknown(a, b)) return constantOf("null", null);
  if (!isTemporal(a.type))
    return arithmetic(
      (x, y) => x - y,
      (x, y) => x - y,
      [a, b],
    );
  if (!isTemporal(b.type)) return shift(a, b, -1n);
  const times = unite([asTimestamp(a), asTimestamp(b)], "result");
  return strict(decimalType(placesOf(times[0]?.type as Type)), times, (x: bigint, y: bigint) => x - y);
}

function multiply(left: Operand, right: Operand): Operand {
  const args = [numeric(left), numeric(right)];
  const scale = args.reduce((sum, { type }) => sum + scaleOf(type), 0);
  if (scale > maxDigits || args.some(({ type }) => type === "double"))
    return strict("double", doubles(args), (a: number, b: number) => a * b);
  const type = args.every((arg) => arg.type === "integer") ? "integer" : decimalType(scale);
  const inRange = rangeOf(type);
  return strict(type, args, (a: bigint, b: bigint) => inRange(a * b));
}

/** `and` and `or`, in SQL's three-valued logic. */
function logic(decisive: boolean): Signature {
  return variadic((args) => {
    const tests = args.map((arg) => cast(arg, "boolean"));
    const at = (row: number): Value => {
      let result: Value = !decisive;
      for (const test of tests) {
        const value = test.at(row);
        if (value === decisive) return decisive;
        if (value === null) result = null;
      }
      return result;
    };
    return { type: "boolean", at };
  });
}

/** Matches left to right, going back only to the last `%`, so that no pattern takes exponential time. */
function like(text: string, pattern: string): boolean {
  const [chars, marks] = [[...text], [...pattern]];
  let [at, mark, star, resume] = [0, 0, -1, 0];
  while (at < chars.length) {
    if (marks[mark] === "%") [star, resume] = [mark++, at];
    else if (marks[mark] === "_" || marks[mark] === chars[at]) [at, mark] = [at + 1, mark + 1];
    else if (star >= 0) [at, mark] = [++resume, star + 1];
    else return false;
  }
  return marks.slice(mark).every((rest) => rest === "%");
}

function extreme(sign: number): Signature {
  return variadic((args) => {
    const united = unite(args, "result");
    const better = (a: Value, b: Value): Value =>
      a === null || (b !== null && compareValues(b, a) * sign > 0) ? b : a;
    return { type: united[0]?.type as Type, at: (row) => united.map((arg) => arg.at(row)).reduce(better) };
  });
}

export const texts = (args: Operand[]): Operand[] => args.map((arg) => cast(arg, "text"));

export const operators: Record<string, Signature> = {
  "=": comparison((order) => order === 0),
  "<>": comparison((order) => order !== 0),
  "<": comparison((order) => order < 0),
  "<=": comparison((order) => order <= 0),
  ">": comparison((order) => order > 0),
  ">=": comparison((order) => order >= 0),
  "+": binary((a, b) => {
    if (isUnknown(a, b)) return constantOf("null", null);
    if (isTemporal(a.type) || isTemporal(b.type)) return isTemporal(a.type) ? shift(a, b, 1n) : shift(b, a, 1n);
    return arithmetic(
      (x, y) => x + y,
      (x, y) => x + y,
      [a, b],
    );
  }),
  "-": binary(subtract),
  "*": binary(multiply),
  "/": binary((a, b) => strict("double", doubles([a, b]), (x: number, y: number) => x / y)),
  "%": binary((a, b) =>
    arithmetic(
      (x, y) => (y === 0n ? null : x % y),
      (x, y) => x % y,
      [a, b],
    ),
  ),
  "^": binary((a, b) => strict("double", doubles([a, b]), Math.pow)),
  "&": binary((a, b) => strict("integer", [cast(a, "integer"), cast(b, "integer")], (x: bigint, y: bigint) => x & y)),
  "|": binary((a, b) => strict("integer", [cast(a, "integer"), cast(b, "integer")], (x: bigint, y: bigint) => x | y)),
  "||": binary((a, b) => strict("text", texts([a, b]), (x: string, y: string) => x + y)),
  like: binary((a, b) => strict("boolean", texts([a, b]), like)),
  negate: { arity: [1, 1], bind: ([a]) => multiply(a, constantOf("integer", -1n)) },
  not: { arity: [1, 1], bind: ([a]) => strict("boolean", [cast(a, "boolean")], (x: boolean) => !x) },
  and: logic(false),
  or: logic(true),
  same: binary((left, right) => {
    const [a, b] = unite([left, right], "compare") as [Operand, Operand];
    const same = (x: Value, y: Value): boolean => (x === null || y === null ? x === y : compareValues(x, y) === 0);
    return { type: "boolean", at: (row) => same(a.at(row), b.at(row)) };
  }),
  case: variadic((args) => {
    const isTest = (index: number): boolean => index % 2 === 0 && index < args.length - 1;
    const tests = args.filter((_, index) => isTest(index)).map((test) => cast(test, "boolean"));
    const results = unite(
      args.filter((_, index) => !isTest(index)),
      "result",
    );
    const at = (row: number): Value => (results.at(tests.findIndex((test) => test.at(row))) as Operand).at(row);
    return { type: results[0]?.type as Type, at };
  }),
  coalesce: variadic((args) => {
    const united = unite(args, "result");
    return {
      type: united[0]?.type as Type,
      at: (row) => united.reduce((found: Value, arg) => found ?? arg.at(row), null),
    };
  }),
  greatest: extreme(1),
  least: extreme(-1),
};

/** `round`, `floor` and `ceil` of an exact number, to `places` decimals. */
export function roundExact(operand: Operand, places: number, round: (value: bigint, unit: bigint) => bigint): Operand {
  const scale = scaleOf(operand.type);
  if (places >= scale) return operand;
  const kept = Math.max(0, places);
  const unit = 10n ** BigInt(scale - places);
  const type = operand.type === "integer" ? "integer" : decimalType(kept);
  const inRange = rangeOf(type);
  return strict(type, [operand], (value: bigint) => inRange(rescale(round(value, unit), places, kept)));
}
