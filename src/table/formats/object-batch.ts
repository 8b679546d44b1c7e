import { isLosslessNumber, stringify } from "lossless-json";
import { batchOf } from "../batch.js";
import { columnOf } from "../column.js";
import type { RawBatch } from "../typing.js";
import { badFile, checkCells, maxColumns, type Row } from "./format.js";

function checkSize(objects: Row[]): void {
  const keys = new Set<string>();
  for (const object of objects) for (const key in object) keys.add(key);
  if (keys.size > maxColumns) {
    const message = `It has ${keys.size} different keys; the limit is ${maxColumns}.`;
    throw badFile("too_wide", message, "Keep names that vary in values, not in keys.");
  }
  checkCells(objects.length, keys.size);
}

/** Objects as text columns. Strings stay text, and lists and nested objects become JSON text. */
export function rawBatchOf(objects: Row[]): RawBatch {
  checkSize(objects);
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
        values = Array(objects.length).fill(null);
        columns.set(name, values);
        spelled.set(name.toLowerCase(), name);
      }
      if (value === null || value === undefined) continue;
      const bare = typeof value !== "string" && (typeof value !== "object" || isLosslessNumber(value));
      (bare ? untyped : hasText).add(name);
      values[row] = typeof value === "string" || bare ? String(value) : (stringify(value) ?? null);
      // A parser's own number is a double, even when it is whole.
      if (Number.isSafeInteger(value)) values[row] += ".0";
    }
  });
  for (const name of columns.keys()) if (!hasText.has(name)) untyped.add(name);
  return { batch: batchOf([...columns].map(([name, values]) => [name, columnOf("text", values)])), untyped };
}
