import { type Batch, batchOf, columnsOf, namesOf } from "./batch.js";
import { type Column, columnOf, nullColumn, typeOf, valuesOf } from "./column.js";
import { converter, formatValue } from "./convert.js";
import { fitsDouble } from "./numbers.js";
import { commonType, Misfit, type Type, type Value } from "./types.js";

export interface Typed {
  type: Type;
  values: Value[];
}

function convertAll(parts: Typed[], to: Type): Value[] {
  return parts.flatMap(({ type, values }) => {
    if (type === to) return values;
    const convert = converter(type, to) as (value: Value) => Value;
    return values.map((value) => {
      if (value !== null && to === "double" && !fitsDouble(formatValue(type, value))) throw new Misfit();
      return value === null ? null : convert(value);
    });
  });
}

/** One column from parts whose types may differ: the type that they share, or text where that would lose a digit. */
export function uniteColumn(parts: Typed[]): Column {
  const type = parts.reduce((common: Type, part) => commonType(common, part.type) ?? "text", "null");
  try {
    return columnOf(type, convertAll(parts, type));
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    return columnOf("text", convertAll(parts, "text"));
  }
}

/** Batches as one, with their columns united by name. */
export function concat(batches: Batch[]): Batch {
  if (batches.length === 1) return batches[0] as Batch;
  const names = [...new Set(batches.flatMap(namesOf))];
  const part = (batch: Batch, name: string): Typed => {
    const column = columnsOf(batch).get(name) ?? nullColumn(batch.numRows);
    return { type: typeOf(column), values: valuesOf(column) };
  };
  return batchOf(names.map((name) => [name, uniteColumn(batches.map((batch) => part(batch, name)))]));
}
