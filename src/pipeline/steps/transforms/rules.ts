// The rules of a `check` step.

import { formatDuration } from "../../../platform/text/format.js";
import { type Batch, matchName, typesOf } from "../../../table/batch.js";
import { readerOf } from "../../../table/column.js";
import { Reasons, textReader } from "../../../table/convert.js";
import { commonType, isNumeric, type Type } from "../../../table/types.js";
import { bindTest, scopeOf } from "../../expression/evaluate.js";
import { type Expression, parseExpression } from "../../expression/parse.js";
import type { StepContext } from "../../step.js";
import type { CheckRule } from "../transforms.js";
import { keyReader, RecentKeys } from "./keys.js";

/** What is wrong, or nothing. */
type Verdict = string | undefined;

export interface Rule {
  name: string;
  action: "warn" | "quarantine" | "fail";
  /** `rejected` has the rows that earlier rules have quarantined. */
  bind?(batch: Batch, rejected: Reasons): (row: number) => Verdict;
  atEnd?(rows: number): Verdict;
  /** Set where the verdict at the end is on every row of the run. */
  holdsRows?: boolean;
  save?(): void;
}
type Body = Omit<Rule, "action">;

/** As in SQL, a null passes a condition; `not_null` is the rule for that. */
function condition(name: string, test: Expression, context: StepContext, column?: string): Body {
  const now = context.system.clock.now();
  return {
    name,
    bind(batch) {
      const { at } = bindTest(test, scopeOf(batch, context, now));
      const shown = column === undefined ? undefined : textReader(context.column(batch, column));
      const misfits = new Reasons();
      return (row) =>
        misfits.attempt(row, "it cannot be worked out", at) === false
          ? shown
            ? `${column} is ${shown(row)}`
            : "it is false"
          : misfits.get(row);
    },
  };
}

const quoted = (text: string, mark: string): string => mark + text.replaceAll(mark, mark + mark) + mark;
const literal = (value: string | number | boolean): string =>
  typeof value === "string" && !/^-?[1-9]\d{15,}$/.test(value) ? quoted(value, "'") : `(${value})`;

function eachValue(name: string, column: string, passes: (text: string) => boolean, context: StepContext): Body {
  return {
    name,
    bind(batch) {
      const read = textReader(context.column(batch, column));
      return (row) => {
        const text = read(row);
        return text === null || passes(text) ? undefined : `${column} is ${JSON.stringify(text.slice(0, 100))}`;
      };
    },
  };
}

function notNull(names: string[], context: StepContext): Body {
  return {
    name: `not_null ${names.join(", ")}`,
    bind(batch) {
      const columns = names.map((name) => ({ name, read: readerOf(context.column(batch, name)) }));
      return (row) => {
        const empty = columns.find(({ read }) => read(row) === null);
        return empty && `${empty.name} is null`;
      };
    },
  };
}

function unique(names: string[], context: StepContext): Body {
  const recent = new RecentKeys(context, names.join(","));
  return {
    name: `unique ${names.join(", ")}`,
    bind(batch, rejected) {
      const keyOf = keyReader(scopeOf(batch, context), names);
      const readers = names.map((name) => textReader(context.column(batch, name)));
      return (row) => {
        const values = readers.map((read) => read(row));
        return rejected.has(row) || values.includes(null) || recent.add(keyOf(row))
          ? undefined
          : `${values.join(", ")} has come before`;
      };
    },
    save: () => recent.save(),
  };
}

/** Judges the newest row so far at the run's end. Set to quarantine, it judges each row instead. */
function freshness(maxAge: number, eachRow: boolean, context: StepContext): Body {
  const now = context.system.clock.now();
  let newest = context.state.get<number>("newest");
  const verdict = (ms: number, what: string): Verdict =>
    now - ms > maxAge ? `${what} is ${formatDuration(now - ms)} old` : undefined;
  return {
    name: `freshness ${formatDuration(maxAge)}`,
    bind(batch) {
      const timeAt = readerOf(context.column(batch, "time"));
      return (row) => {
        const time = timeAt(row);
        if (typeof time !== "bigint") return "it has no time";
        newest = Math.max(newest ?? -Infinity, Number(time / 1000n));
        return eachRow ? verdict(Number(time / 1000n), "it") : undefined;
      };
    },
    atEnd: () =>
      eachRow || context.run.trigger === "backfill"
        ? undefined
        : newest === undefined
          ? "no row has come yet"
          : verdict(newest, "the newest row"),
    save: () => (newest === undefined ? undefined : context.state.set("newest", newest)),
  };
}

/** Whole numbers where fractions are expected, and columns with nothing in them, are no drift. */
function drift(expected: [string, Type][], actual: [string, Type][]): Verdict {
  const names = expected.map(([name]) => name);
  const found = new Map(actual.map(([name, type]) => [matchName(names, name) ?? name, type]));
  const changes = expected.flatMap(([name, type]) => {
    const now = found.get(name);
    if (now === undefined) return `${name} is missing`;
    const fits =
      type === "null" || commonType(type, now) === type || (isNumeric(now) && isNumeric(type) && type !== "integer");
    return fits ? [] : `${name} is ${now}, not ${type}`;
  });
  const added = [...found.keys()].filter((name) => !names.includes(name)).map((name) => `${name} is new`);
  return [...changes, ...added].join(", ") || undefined;
}

function schema(declared: true | Record<string, Type>, learns: boolean, context: StepContext): Body {
  return {
    name: "schema",
    bind(batch) {
      const actual = typesOf(batch).filter(([name]) => name !== "_nanos");
      const expected =
        declared === true ? (context.state.get<[string, Type][]>("schema") ?? actual) : Object.entries(declared);
      const verdict = drift(expected, actual);
      // A warning is given once for each change.
      if (declared === true) context.state.set("schema", learns && verdict ? actual : expected);
      return () => verdict;
    },
  };
}

async function bodyOf(rule: CheckRule, action: Rule["action"], context: StepContext): Promise<Body> {
  const { not_null, range, pattern, allowed, row_count, expression = "" } = rule;
  if (not_null) return notNull(not_null, context);
  if (rule.unique) return unique(rule.unique, context);
  if (rule.freshness !== undefined) return freshness(rule.freshness, action === "quarantine", context);
  if (rule.schema) return schema(rule.schema, action === "warn", context);
  if (pattern) {
    const regex = new RegExp(`^(?:${pattern.regex})$`);
    return eachValue(`pattern ${pattern.column}`, pattern.column, (text) => regex.test(text), context);
  }
  if (allowed) {
    const values = new Set(allowed.values);
    return eachValue(`allowed ${allowed.column}`, allowed.column, (text) => values.has(text), context);
  }
  if (row_count) {
    const { min = 0, max = Infinity } = row_count;
    return {
      name: "row_count",
      holdsRows: true,
      atEnd: (rows) => (rows < min || rows > max ? `the run has ${rows} rows` : undefined),
    };
  }
  if (!range) return condition(expression, await parseExpression(expression), context);
  const { column, min, max } = range;
  const bounds = [min !== undefined && `>= ${literal(min)}`, max !== undefined && `<= ${literal(max)}`].filter(Boolean);
  const test = await parseExpression(bounds.map((bound) => `${quoted(column, '"')} ${bound}`).join(" and "));
  return condition(`range ${column} ${min ?? ""}..${max ?? ""}`, test, context, column);
}

export async function ruleOf(rule: CheckRule, context: StepContext): Promise<Rule> {
  const action = rule.action ?? (rule.row_count || rule.freshness !== undefined || rule.schema ? "warn" : "quarantine");
  return { ...(await bodyOf(rule, action, context)), action };
}
