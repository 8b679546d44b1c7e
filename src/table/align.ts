import { type Batch, batchOf, columnsOf } from "./batch.js";
import { type Column, columnOf, nullColumn, typeOf, unitOf, valuesOf, withUnit } from "./column.js";
import type { Type } from "./types.js";

function fitted(column: Column, type: Type): Column {
  if (typeOf(column) !== "integer" || type !== "double") return column;
  const doubles = valuesOf(column).map((value) => (value === null ? null : Number(value)));
  const isExact = doubles.every((value) => Number.isSafeInteger(value ?? 0));
  return isExact ? withUnit(columnOf(type, doubles), unitOf(column)) : column;
}

/** Gives batches the same columns, as far as that changes no value, so that they can share a file. */
export function aligned(batches: Batch[]): Batch[] {
  const all = batches.map(columnsOf);
  const widest = new Map<string, Column>();
  for (const [name, column] of all.flatMap((columns) => [...columns])) {
    const before = typeOf(widest.get(name) ?? column);
    const isWider = before === "null" || (before === "integer" && typeOf(column) === "double");
    if (isWider || !widest.has(name)) widest.set(name, column);
  }
  const cells = widest.size * batches.reduce((rows, { numRows }) => rows + numRows, 0);
  const ownCells = batches.reduce((sum, { numRows, numCols }) => sum + numRows * numCols, 0);
  // One file cannot have names that differ only in case, and names that keep changing would fill it with nulls.
  const hasTwins = new Set([...widest.keys()].map((name) => name.toLowerCase())).size < widest.size;
  if (hasTwins || cells > Math.max(500_000, ownCells * 2)) return batches;
  return batches.map(({ numRows }, at) =>
    batchOf(
      [...widest].map(([name, model]) => {
        const own = all[at]?.get(name);
        const isAbsent = !own || typeOf(own) === "null";
        return [
          name,
          isAbsent ? withUnit(nullColumn(numRows, typeOf(model)), unitOf(model)) : fitted(own, typeOf(model)),
        ];
      }),
    ),
  );
}
