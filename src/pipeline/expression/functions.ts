import { stringify } from "lossless-json";
import { rangeOf } from "../../table/convert.js";
import { parseExact, valueAt } from "../../table/formats/json-text.js";
import { decimalType, floorDivide, Misfit, type Type, type Value } from "../../table/types.js";
import { cast, constantOf, numeric, type Operand, strict } from "./operand.js";
import { asTimestamp, operators, roundExact, type Signature, texts } from "./operators.js";
import { badExpression, secondsIn } from "./parse.js";

/** A function with fixed argument types, of which the last `optional` may be left out. */
function typed<Args extends unknown[]>(
  result: Type,
  types: Type[],
  apply: (...values: Args) => Value,
  optional = 0,
): Signature {
  return {
    arity: [types.length - optional, types.length],
    bind: (args) =>
      strict(
        result,
        args.map((arg, index) => cast(arg, types[index] as Type)),
        apply,
      ),
  };
}

function math(apply: (value: number) => number, defined: (value: number) => boolean = () => true): Signature {
  return typed("double", ["double"], (value: number) => {
    if (defined(value) || Number.isNaN(value)) return apply(value);
    throw new Misfit(`${apply.name} is not defined for ${value}`);
  });
}

function fixed(operand: Operand, what: string): Value {
  if (operand.constant) return operand.at(0);
  throw badExpression(`${what} must be written out, not taken from a column.`);
}

function rounding(
  onDouble: (value: number) => number,
  onExact: (value: bigint, unit: bigint) => bigint,
  most = 1,
): Signature {
  return {
    arity: [1, most],
    bind: ([value, digits]) => {
      const number = numeric(value);
      const places = digits
        ? Math.max(-38, Math.min(38, Number(fixed(cast(digits, "integer"), "The number of decimals"))))
        : 0;
      if (number.type !== "double") return roundExact(number, places, onExact);
      const unit = 10 ** Math.abs(places);
      return strict("double", [number], (x: number) => {
        const rounded = places < 0 ? onDouble(x / unit) * unit : onDouble(x * unit) / unit;
        return Number.isFinite(rounded) ? rounded : x;
      });
    },
  };
}

function withPattern(
  result: Type,
  arity: [number, number],
  apply: (text: string, pattern: RegExp, third: Value) => Value,
): Signature {
  return {
    arity,
    bind: ([text, source, third]) => {
      const written = String(fixed(source, "A pattern"));
      let pattern: RegExp;
      try {
        pattern = new RegExp(written);
      } catch {
        throw badExpression(`${written} is not a regular expression.`, "Correct the pattern.");
      }
      return strict(result, [cast(text, "text"), third ?? constantOf("integer", 0n)], (value: string, more: Value) =>
        apply(value, pattern, more),
      );
    },
  };
}

const trimmer = (start: boolean, end: boolean): Signature =>
  typed(
    "text",
    ["text", "text"],
    (text: string, characters = " ") => {
      let [from, to] = [0, text.length];
      while (start && from < to && String(characters).includes(text.charAt(from))) from++;
      while (end && from < to && String(characters).includes(text.charAt(to - 1))) to--;
      return text.slice(from, to);
    },
    1,
  );

const dateParts: Record<string, (date: Date) => number> = {
  year: (date) => date.getUTCFullYear(),
  month: (date) => date.getUTCMonth() + 1,
  day: (date) => date.getUTCDate(),
  dow: (date) => date.getUTCDay(),
  hour: (date) => date.getUTCHours(),
  minute: (date) => date.getUTCMinutes(),
  second: (date) => date.getUTCSeconds(),
};
const dateOf = (micros: bigint): Date => new Date(Number(floorDivide(micros, 1000n)));

function epoch(time: Operand): Operand {
  const { type, at } = asTimestamp(time);
  return { type: decimalType(type === "timestamp_ns" ? 9 : 6), at };
}

function datePart(part: string, time: Operand): Operand {
  if (part === "epoch") return epoch(time);
  const read = Object.hasOwn(dateParts, part) ? dateParts[part] : undefined;
  if (!read) throw badExpression(`A time has no part ${part}.`, `Use epoch, ${Object.keys(dateParts).join(", ")}.`);
  return strict("integer", [cast(time, "timestamp")], (micros: bigint) => BigInt(read(dateOf(micros))));
}

/** Monday 3 January 2000, from which DuckDB and TimescaleDB count buckets too. */
const bucketOrigin = 946_857_600_000_000n;
export const bucketStart = (micros: bigint, width: bigint): bigint =>
  floorDivide(micros - bucketOrigin, width) * width + bucketOrigin;

function truncate(unit: string, time: Operand): Operand {
  const args = [cast(time, "timestamp")];
  if (Object.hasOwn(secondsIn, unit)) {
    const width = BigInt((secondsIn[unit] as number) * 1e6);
    return strict("timestamp", args, (micros: bigint) => bucketStart(micros, width));
  }
  if (unit !== "month" && unit !== "year")
    throw badExpression(`A time cannot be cut to ${unit}.`, "Use a unit from millisecond to year.");
  return strict("timestamp", args, (micros: bigint) => {
    const date = dateOf(bucketStart(micros, 86_400_000_000n));
    return BigInt(date.setUTCMonth(unit === "year" ? 0 : date.getUTCMonth(), 1)) * 1000n;
  });
}

function jsonValue(text: string, path: string): Value {
  let found: unknown;
  try {
    found = valueAt(
      parseExact(text),
      path
        .replace(/^\$\.?/, "")
        .replace(/\[(\d+)\]/g, ".$1")
        .replace(/^\./, ""),
    );
  } catch {
    throw new Misfit("the text is not JSON");
  }
  return found === null || typeof found === "string" ? found : (stringify(found) ?? null);
}

const substring = typed(
  "text",
  ["text", "integer", "integer"],
  (text: string, start: bigint, length: Value = 2n ** 31n) => {
    const chars = [...text];
    const from = Number(start < 0n ? BigInt(chars.length) + start : start - 1n);
    return chars.slice(Math.max(0, from), Math.max(0, from + Number(length))).join("");
  },
  1,
);
const ceil = rounding(Math.ceil, (value, unit) => -floorDivide(-value, unit));
const extract: Signature = {
  arity: [2, 2],
  bind: ([part, time]) => datePart(String(fixed(part, "The part")).toLowerCase(), time),
};

export const functions: Record<string, Signature> = {
  abs: {
    arity: [1, 1],
    bind: ([value]) => {
      const number = numeric(value);
      const inRange = rangeOf(number.type);
      return strict(number.type, [number], (x: number | bigint) =>
        typeof x === "number" ? Math.abs(x) : inRange(x < 0n ? -x : x),
      );
    },
  },
  round: rounding(
    (x) => Math.sign(x) * Math.round(Math.abs(x)),
    (value, unit) => (value + (value < 0n ? -unit : unit) / 2n) / unit,
    2,
  ),
  floor: rounding(Math.floor, floorDivide),
  ceil,
  sqrt: math(Math.sqrt, (x) => x >= 0),
  ln: math(Math.log, (x) => x > 0),
  log10: math(Math.log10, (x) => x > 0),
  exp: math(Math.exp),
  sin: math(Math.sin),
  cos: math(Math.cos),
  tan: math(Math.tan),
  atan2: typed("double", ["double", "double"], Math.atan2),
  pi: typed("double", [], () => Math.PI),
  power: operators["^"] as Signature,
  isnan: typed("boolean", ["double"], Number.isNaN),
  lower: typed("text", ["text"], (text: string) => text.toLowerCase()),
  upper: typed("text", ["text"], (text: string) => text.toUpperCase()),
  length: typed("integer", ["text"], (text: string) => BigInt([...text].length)),
  btrim: trimmer(true, true),
  ltrim: trimmer(true, false),
  rtrim: trimmer(false, true),
  substring,
  substr: substring,
  replace: typed("text", ["text", "text", "text"], (text: string, from: string, to: string) =>
    from === "" ? text : text.split(from).join(to),
  ),
  split_part: typed("text", ["text", "text", "integer"], (text: string, mark: string, index: bigint) =>
    index === 0n ? "" : (text.split(mark).at(Number(index > 0n ? index - 1n : index)) ?? ""),
  ),
  starts_with: typed("boolean", ["text", "text"], (text: string, start: string) => text.startsWith(start)),
  ends_with: typed("boolean", ["text", "text"], (text: string, end: string) => text.endsWith(end)),
  contains: typed("boolean", ["text", "text"], (text: string, part: string) => text.includes(part)),
  concat: {
    arity: [1, Infinity],
    bind: (args) => {
      const parts = texts(args);
      return { type: "text", at: (row) => parts.map((part) => part.at(row) ?? "").join("") };
    },
  },
  regexp_matches: withPattern("boolean", [2, 2], (text, pattern) => pattern.test(text)),
  regexp_extract: withPattern("text", [2, 3], (text, pattern, group) => pattern.exec(text)?.[Number(group)] ?? ""),
  json_extract_string: typed("text", ["text", "text"], jsonValue),
  now: { arity: [0, 0], bind: (_, now) => constantOf("timestamp", BigInt(Math.floor(now)) * 1000n) },
  extract,
  date_part: extract,
  epoch: { arity: [1, 1], bind: ([time]) => epoch(time) },
  to_timestamp: typed("timestamp", [decimalType(6)], rangeOf("timestamp")),
  date_trunc: { arity: [2, 2], bind: ([unit, time]) => truncate(String(fixed(unit, "The unit")).toLowerCase(), time) },
  time_bucket: typed("timestamp", [decimalType(6), "timestamp"], (width: bigint, micros: bigint) =>
    width > 0n ? bucketStart(micros, width) : null,
  ),
};
