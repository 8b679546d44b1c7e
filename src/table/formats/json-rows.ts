import { isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";
import { batchOf } from "../batch.js";
import { columnOf } from "../column.js";
import type { RawBatch } from "../typing.js";
import { badFile, maxColumns } from "./format.js";

export type JsonObject = Record<string, unknown>;

const maxCells = 8_000_000;

export const isObject = (value: unknown): value is JsonObject =>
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

/** Numbers keep their digits. */
export function parseExact(text: string): unknown {
  try {
    return /[:,[]\s*(NaN|-?Infinity)/.test(text) ? parseNonFinite(text) : parse(text);
  } catch (error) {
    throw error instanceof RangeError ? new SyntaxError("It is nested too deeply") : error;
  }
}

/** The value at a dotted path. */
export function valueAt(document: unknown, path: string): unknown {
  return path.split(".").reduce((value, key) => (value as JsonObject | undefined)?.[key], document);
}

/** A document's rows: the list at `records`, the document's only list of objects, or the document itself. */
export function recordsOf(document: unknown, records?: string): unknown[] {
  const found = records === undefined || records === "." ? document : valueAt(document, records);
  if (Array.isArray(found)) return found;
  if (!isObject(found)) {
    const message = records === undefined ? "The JSON holds no objects." : `The JSON has no list at ${records}.`;
    throw badFile("no_records", message, "Set `records` to the path of the list of rows, such as data.items.");
  }
  const lists = Object.keys(found).filter((key) => Array.isArray(found[key]) && found[key].every(isObject));
  if (records !== undefined || lists.length === 0) return [found];
  if (Object.keys(found).length === 1) return found[lists[0] as string] as unknown[];
  const remedy = `Set \`records: ${lists[0]}\` to read that list, or \`records: .\` to read the whole as one row.`;
  throw badFile("ambiguous_records", `The JSON could be one row, or hold its rows in ${lists.join(" or ")}.`, remedy);
}

/** Objects as text columns. Strings stay text, and lists and nested objects become JSON text. */
export function rawBatchOf(objects: JsonObject[]): RawBatch {
  const columns = new Map<string, (string | null)[]>();
  const spelled = new Map<string, string>();
  const untyped = new Set<string>();
  const hasText = new Set<string>();
  objects.forEach((object, row) => {
    for (const [key, value] of Object.entries(object)) {
      // SQL cannot tell `Temp` from `temp`: they are one column, unless a row has both.
      let name = columns.has(key) ? key : (spelled.get(key.toLowerCase()) ?? key);
      if (name !== key && Object.hasOwn(object, name)) name = `${key}_2`;
      let values = columns.get(name);
      if (!values) {
        if (columns.size >= maxColumns || columns.size * objects.length > maxCells) {
          const message = `The JSON has more than ${columns.size} different keys.`;
          throw badFile("too_wide", message, "Keep names that vary in values, not in keys.");
        }
        values = Array(objects.length).fill(null);
        columns.set(name, values);
        spelled.set(name.toLowerCase(), name);
      }
      if (value === null || value === undefined) continue;
      const bare = typeof value !== "string" && (typeof value !== "object" || isLosslessNumber(value));
      (bare ? untyped : hasText).add(name);
      values[row] = typeof value === "string" || bare ? String(value) : (stringify(value) ?? null);
    }
  });
  for (const name of columns.keys()) if (!hasText.has(name)) untyped.add(name);
  return { batch: batchOf([...columns].map(([name, values]) => [name, columnOf("text", values)])), untyped };
}
