import { suggestion } from "../../platform/text/suggest.js";
import { canonical, converter, formatValue } from "../../table/convert.js";
import {
  commonType,
  compareValues,
  decimalType,
  isDecimal,
  scaleOf,
  type Type,
  type Value,
} from "../../table/types.js";
import { numeric, type Operand } from "./operand.js";
import { badExpression, type Expression } from "./parse.js";

/** One aggregate's progress for one group. It is plain data, so a window can keep it between runs. */
export interface Total {
  type: Type;
  value: Value;
  count: number;
  /** The sum of squared differences from the mean. */
  spread?: number;
  seen?: Set<string>;
}

export interface Aggregate {
  prepare?(argument: Operand): Operand;
  /** Called for each value that is not null, after `count` has gone up. Returns any bytes that it now holds. */
  add(total: Total, type: Type, value: NonNullable<Value>): number | undefined;
  result?(total: Total): { type: Type; value: Value };
}

/** A column can widen between batches, so a total widens with it. Returns the value in the total's type. */
function align(total: Total, type: Type, value: NonNullable<Value>): NonNullable<Value> {
  if (total.type === type) return value;
  const common = commonType(total.type, type) ?? "text";
  if (total.value !== null) total.value = converter(total.type, common)?.(total.value) ?? null;
  total.type = common;
  return converter(type, common)?.(value) ?? value;
}

function choosing(replaces: (next: NonNullable<Value>, held: NonNullable<Value>) => boolean): Aggregate {
  return {
    add(total, type, given) {
      const value = align(total, type, given);
      if (total.value === null || replaces(value, total.value)) total.value = value;
      return undefined;
    },
  };
}

const sum: Aggregate = {
  prepare: numeric,
  add(total, type, given) {
    const value = align(total, type, given) as number;
    total.value = total.value === null ? value : (total.value as number) + value;
    return undefined;
  },
  result({ type, value }) {
    const outgrown =
      isDecimal(type) || (type === "integer" && value !== null && BigInt.asIntN(64, value as bigint) !== value);
    if (outgrown && String(value).replace("-", "").length > 38)
      return { type: "text", value: formatValue(type, value as bigint) };
    return { type: outgrown ? decimalType(scaleOf(type)) : type, value };
  },
};

export const distinctBytes = (text: string): number => text.length + 60;

const asDouble = (type: Type, value: NonNullable<Value>): number =>
  typeof value === "number" ? value : Number(formatValue(type, value));

const aggregates: Record<string, Aggregate> = {
  count: { add: () => undefined, result: ({ count }) => ({ type: "integer", value: BigInt(count) }) },
  "count distinct": {
    add(total, type, value) {
      total.seen ??= new Set();
      const [text, before] = [canonical(type, value), total.seen.size];
      return total.seen.add(text).size > before ? distinctBytes(text) : undefined;
    },
    result: ({ seen }) => ({ type: "integer", value: BigInt(seen?.size ?? 0) }),
  },
  sum,
  avg: {
    ...sum,
    result: ({ type, value, count }) => ({
      type: "double",
      value: value === null ? null : asDouble(type, value) / count,
    }),
  },
  min: choosing((next, held) => compareValues(next, held) < 0),
  max: choosing((next, held) => compareValues(next, held) > 0),
  first: choosing(() => false),
  last: choosing(() => true),
  // Welford's method, which does not cancel digits as a sum of squares does.
  stddev: {
    prepare: numeric,
    add(total, type, value) {
      const [x, mean] = [asDouble(type, value), Number(total.value)];
      const next = mean + (x - mean) / total.count;
      Object.assign(total, { type: "double", value: next, spread: (total.spread ?? 0) + (x - mean) * (x - next) });
      return undefined;
    },
    result: ({ count, spread = 0 }) => ({ type: "double", value: count < 2 ? null : Math.sqrt(spread / (count - 1)) }),
  },
};

export interface AggregateCall {
  aggregate: Aggregate;
  argument: Expression;
}

/** Moves an expression's aggregate calls to `calls`, leaving the column `#n` in the place of the nth. */
export function liftAggregates(expression: Expression, by: string[], calls: AggregateCall[]): Expression {
  const lift = (inner: Expression): Expression => liftAggregates(inner, by, calls);
  if (expression.kind === "literal") return expression;
  if (expression.kind === "cast") return { ...expression, argument: lift(expression.argument) };
  if (expression.kind === "column") {
    if (by.some((name) => name.toLowerCase() === expression.name.toLowerCase())) return expression;
    throw badExpression(
      `${expression.name} is neither in \`by\` nor inside an aggregate.`,
      `Write it like avg(${expression.name}).`,
    );
  }
  const { name, args } = expression;
  const aggregate = Object.hasOwn(aggregates, name) ? aggregates[name] : undefined;
  if (!aggregate) {
    try {
      return { ...expression, args: args.map(lift) };
    } catch (error) {
      if (!/^[a-z]/.test(name) || !args.every(({ kind }) => kind === "column")) throw error;
      throw badExpression(
        `${name} is not an aggregate.`,
        `${suggestion(name, Object.keys(aggregates))}They are ${Object.keys(aggregates).join(", ")}.`,
      );
    }
  }
  if (args.length !== 1) throw badExpression(`${name} takes one argument.`);
  return { kind: "column", name: `#${calls.push({ aggregate, argument: args[0] as Expression }) - 1}` };
}
