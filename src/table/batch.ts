import { Field, makeData, RecordBatch, Schema, Struct } from "apache-arrow";
import { type Column, columnOf, typeOf, unitOf } from "./column.js";
import { type Rows, takeColumn } from "./take.js";
import type { Type, Value } from "./types.js";

/** Rows in Arrow's layout. Batches of one stream may differ in their columns and types. */
export type Batch = RecordBatch;
export type Columns = Map<string, Column>;

/** A later column replaces an earlier one of the same name, in its place. */
export function batchOf(columns: Iterable<readonly [string, Column]>): Batch {
  const named = new Map(columns);
  const fields = [...named].map(([name, column]) => {
    const unit = unitOf(column);
    return new Field(name, column.type, true, unit === undefined ? undefined : new Map([["unit", unit]]));
  });
  const children = [...named.values()];
  const data = makeData({ type: new Struct(fields), length: children[0]?.length ?? 0, nullCount: 0, children });
  return new RecordBatch(new Schema(fields), data);
}

export function batchOfRows(types: Iterable<readonly [string, Type]>, rows: readonly (readonly Value[])[]): Batch {
  const valuesAt = (index: number): Value[] => rows.map((row) => row[index] ?? null);
  return batchOf([...types].map(([name, type], index) => [name, columnOf(type, valuesAt(index))] as const));
}

export function columnsOf(batch: Batch): Columns {
  return new Map(batch.schema.fields.map(({ name }, index) => [name, batch.data.children[index] as Column]));
}

export const namesOf = (batch: Batch): string[] => batch.schema.fields.map(({ name }) => name);
export const typesOf = (batch: Batch): [string, Type][] =>
  batch.schema.fields.map((field) => [field.name, typeOf(field)]);

/** Names match as in SQL, whatever their case. An exact match wins. */
export function matchName(names: readonly string[], wanted: string): string | undefined {
  return names.includes(wanted) ? wanted : names.find((name) => name.toLowerCase() === wanted.toLowerCase());
}

export function take(batch: Batch, rows: Rows): Batch {
  return batchOf([...columnsOf(batch)].map(([name, column]) => [name, takeColumn(column, rows)] as const));
}

/** The rows that pass a test, which is called once for each, in order. */
export function keep(batch: Batch, test: (row: number) => boolean): Batch {
  const rows = new Int32Array(batch.numRows);
  let count = 0;
  for (let row = 0; row < rows.length; row++) {
    rows[count] = row;
    count += Number(test(row));
  }
  return count === rows.length ? batch : take(batch, rows.subarray(0, count));
}

/** Row numbers by key, in order of first appearance. */
export function groupRows<Key>(count: number, keyOf: (row: number) => Key): Map<Key, number[]> {
  const groups = new Map<Key, number[]>();
  for (let row = 0; row < count; row++) {
    const key = keyOf(row);
    const rows = groups.get(key);
    if (rows) rows.push(row);
    else groups.set(key, [row]);
  }
  return groups;
}
