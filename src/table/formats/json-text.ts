// The one reader of JSON text. Numbers keep their digits, and any key is only a key.
import { isLosslessNumber, LosslessNumber, parse } from "lossless-json";
import { messageOf } from "../../../protocol/fault.js";
import { Misfit } from "../types.js";
import type { LineParser, Row } from "./format.js";

export const isObject = (value: unknown): value is Row =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isLosslessNumber(value);

/** Python writes these bare, which JSON does not allow. Each passes the parser as a number that nobody writes. */
const nonFinite = ["NaN", "Infinity", "-Infinity"];
const standIn = "-0.0e-00000";

function parseNonFinite(text: string): unknown {
  const replaced = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity/g, (token) =>
    token.startsWith('"') ? token : standIn + nonFinite.indexOf(token),
  );
  return parse(replaced, null, (digits) =>
    digits.startsWith(standIn) ? Number(nonFinite[Number(digits.at(-1))]) : new LosslessNumber(digits),
  );
}

export function parseExact(text: string): unknown {
  try {
    return /[:,[]\s*(NaN|-?Infinity)/.test(text) ? parseNonFinite(text) : parse(text);
  } catch (error) {
    throw error instanceof RangeError ? new SyntaxError("it is nested too deeply") : error;
  }
}

/** The value at a dotted path. */
export function valueAt(document: unknown, path: string): unknown {
  return path.split(".").reduce((value, key) => (value as Row | undefined)?.[key], document);
}

/** An object or a list of objects. The library's messages quote little, so they can be passed on. */
export const jsonLine: LineParser = (text) => {
  let value: unknown;
  try {
    value = parseExact(text);
  } catch (error) {
    if (/^\s*([[\]{]|\[\s*\{.*,|[{"}].*,|\})\s*$/.test(text.length > 2000 ? text.slice(0, 9) + text.slice(-9) : text))
      throw new Misfit("it is part of a JSON list or document of several lines, which needs `format: json`");
    throw new Misfit(`it is not JSON (${messageOf(error).slice(0, 100)})`);
  }
  if (isObject(value) || (Array.isArray(value) && value.every(isObject))) return value;
  throw new Misfit("it is not a JSON object");
};
