import { loadModule, parseSync } from "libpg-query";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { extentOf, toScaled } from "../../table/numbers.js";
import { decimalType, maxDigits, parseType, type Type, typeNames, type Value } from "../../table/types.js";

/** Operators and special forms are calls too, under names such as `+`, `in` and `case`. */
export type Expression =
  | { kind: "column"; name: string }
  | { kind: "literal"; type: Type; value: Value }
  | { kind: "cast"; to: Type; argument: Expression }
  | { kind: "call"; name: string; args: Expression[] };

// PostgreSQL's parse tree has hundreds of shapes; `translate` reads a dozen and refuses the rest.
// biome-ignore lint/suspicious/noExplicitAny: see above
type Tree = any;

export function badExpression(
  message: string,
  remedy = "docs/reference/expressions.md lists what an expression may use.",
): Fault {
  return new Fault("usage", "bad_expression", message, remedy);
}

const call = (name: string, ...args: Expression[]): Expression => ({ kind: "call", name, args });
const literal = (type: Type, value: Value): Expression => ({ kind: "literal", type, value });
const not = (negated: boolean, inner: Expression): Expression => (negated ? call("not", inner) : inner);
const lastName = (names: Tree[]): string => names.at(-1).String.sval;

export const secondsIn: Record<string, number> = {
  millisecond: 0.001,
  second: 1,
  minute: 60,
  hour: 3600,
  day: 86_400,
  week: 604_800,
};

/** An interval is its length in seconds. */
function interval(text: string): Expression {
  let micros = 0;
  const rest = text.toLowerCase().replace(/(-?\d+(?:\.\d+)?)\s*([a-z]+?)s?\b/g, (match, amount, unit) => {
    if (!Object.hasOwn(secondsIn, unit)) return match;
    micros += Math.round(Number(amount) * (secondsIn[unit] as number) * 1e6);
    return "";
  });
  if (rest.trim() !== "" || text.trim() === "") {
    throw badExpression(`'${text}' is not an interval.`, "Write it like interval '5 minutes', in units up to weeks.");
  }
  if (!Number.isSafeInteger(micros)) throw badExpression(`'${text}' is too long.`, "Use an interval under 285 years.");
  return literal(decimalType(6), BigInt(micros));
}

function number(text: string): Expression {
  const { whole, scale } = extentOf(text);
  if (/e/i.test(text) || whole + scale > maxDigits) return literal("double", Number(text.replaceAll("_", "")));
  const value = toScaled(text, scale);
  return literal(scale === 0 && BigInt.asIntN(64, value) === value ? "integer" : decimalType(scale), value);
}

function constant({ ival, fval, sval, boolval, isnull }: Tree): Expression | undefined {
  if (ival) return literal("integer", BigInt(ival.ival ?? 0));
  if (fval) return number(fval.fval);
  if (sval) return literal("text", sval.sval ?? "");
  if (boolval) return literal("boolean", boolval.boolval ?? false);
  return isnull ? literal("null", null) : undefined;
}

function operator({ kind, name, lexpr, rexpr }: Tree): Expression | undefined {
  const symbol = lastName(name);
  if (!lexpr) return symbol === "+" ? translate(rexpr) : call(symbol === "-" ? "negate" : symbol, translate(rexpr));
  const left = translate(lexpr);
  const right: [Expression, Expression] = (rexpr.List?.items ?? [rexpr]).map(translate);
  const between = (): Expression => call("and", call(">=", left, right[0]), call("<=", left, right[1]));
  const forms: Record<string, () => Expression> = {
    AEXPR_OP: () => call(symbol === "==" ? "=" : symbol, left, ...right),
    AEXPR_IN: () => not(symbol === "<>", call("or", ...right.map((item) => call("=", left, item)))),
    AEXPR_LIKE: () => not(symbol.startsWith("!"), call("like", left, ...right)),
    AEXPR_ILIKE: () => not(symbol.startsWith("!"), call("like", call("lower", left), call("lower", ...right))),
    AEXPR_BETWEEN: between,
    AEXPR_NOT_BETWEEN: () => not(true, between()),
    AEXPR_DISTINCT: () => not(true, call("same", left, ...right)),
    AEXPR_NOT_DISTINCT: () => call("same", left, ...right),
    AEXPR_NULLIF: () => call("case", call("=", left, ...right), literal("null", null), left),
  };
  return forms[kind]?.();
}

function cast({ arg, typeName }: Tree): Expression {
  const name = lastName(typeName.names);
  const sizes = typeName.typmods?.map((size: Tree) => size.A_Const?.ival?.ival ?? 0);
  if (name === "interval") return interval(sizes ? "" : (arg.A_Const?.sval?.sval ?? ""));
  const to = typeName.arrayBounds ? undefined : parseType(sizes ? `${name}(${sizes})` : name);
  if (!to) throw badExpression(`${name} is not a type.`, `Use ${typeNames}.`);
  return { kind: "cast", to, argument: translate(arg) };
}

const translators: Record<string, (node: Tree) => Expression | undefined> = {
  A_Const: constant,
  A_Expr: operator,
  TypeCast: cast,
  ColumnRef: ({ fields }) =>
    fields.every((field: Tree) => field.String)
      ? { kind: "column", name: fields.map((field: Tree) => field.String.sval).join(".") }
      : undefined,
  BoolExpr: ({ boolop, args }) => call(boolop.replace("_EXPR", "").toLowerCase(), ...args.map(translate)),
  NullTest: ({ arg, nulltesttype }) =>
    not(nulltesttype === "IS_NOT_NULL", call("same", translate(arg), literal("null", null))),
  BooleanTest: ({ arg, booltesttype: test }) =>
    not(
      test.includes("NOT"),
      call("same", translate(arg), literal("boolean", test.endsWith("UNKNOWN") ? null : test.endsWith("TRUE"))),
    ),
  CoalesceExpr: ({ args }) => call("coalesce", ...args.map(translate)),
  MinMaxExpr: ({ op, args }) => call(op === "IS_GREATEST" ? "greatest" : "least", ...args.map(translate)),
  CaseExpr: ({ arg, args, defresult }) => {
    const test = (when: Tree): Expression => (arg ? call("=", translate(arg), translate(when)) : translate(when));
    const branches = args.flatMap(({ CaseWhen }: Tree) => [test(CaseWhen.expr), translate(CaseWhen.result)]);
    return call("case", ...branches, defresult ? translate(defresult) : literal("null", null));
  },
  FuncCall: ({ funcname, args = [], agg_star, agg_distinct, agg_filter, agg_order, over }) => {
    if (agg_filter || agg_order || over) return undefined;
    return call(
      lastName(funcname) + (agg_distinct ? " distinct" : ""),
      ...(agg_star ? [literal("boolean", true)] : args.map(translate)),
    );
  },
  SQLValueFunction: ({ op }) => (op === "SVFOP_CURRENT_TIMESTAMP" ? call("now") : undefined),
};

function translate(tree: Tree): Expression {
  const [[kind, node]] = Object.entries(tree) as [[string, Tree]];
  const expression = translators[kind]?.(node);
  if (expression) return expression;
  const remedy =
    'Put a column named like an SQL word in double quotes, as in "user". See docs/reference/expressions.md.';
  throw badExpression("It uses a part of SQL that expressions do not have.", remedy);
}

/** An operation takes two to five levels of the parser's tree, so this allows at least 100. */
const deepestTree = 520;

const isDeeperThan = (levels: number, tree: unknown): boolean =>
  typeof tree === "object" &&
  tree !== null &&
  (levels === 0 || Object.values(tree).some((child) => isDeeperThan(levels - 1, child)));

const tooDeep = (): Fault => badExpression("The expression is nested too deeply.", "Work it out in several steps.");

/** Parses one SQL expression with PostgreSQL's own parser. Nothing is ever evaluated as JavaScript. */
export async function parseExpression(text: string): Promise<Expression> {
  await loadModule();
  let statements: Tree[];
  try {
    statements = parseSync(`select (${text}\n)`).stmts ?? [];
  } catch (error) {
    if (/stack|memory exhausted/.test(messageOf(error).split('"')[0] ?? "")) throw tooDeep();
    const problem = messageOf(error).replace(/at or near "\)"$/, "at its end or at a bracket");
    throw badExpression(
      `${text} is not valid: ${problem}.`,
      "Write it as in SQL: text in 'single quotes', odd column names in \"double quotes\".",
    );
  }
  if (isDeeperThan(deepestTree, statements)) throw tooDeep();
  const { targetList = [], limitOption: _, op: __, ...clauses } = statements[0]?.stmt.SelectStmt ?? {};
  if (statements.length !== 1 || targetList.length !== 1 || Object.keys(clauses).length > 0) {
    throw badExpression(`${text} is more than one expression.`, "Check its brackets.");
  }
  return translate(targetList[0].ResTarget.val);
}
