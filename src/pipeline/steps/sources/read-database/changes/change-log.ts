// Rows of a change-log table. The hub knows such a table by these columns.
import { type Batch, batchOf, columnsOf } from "../../../../../table/batch.js";
import { columnOf } from "../../../../../table/column.js";
import { findColumn } from "../database.js";
import type { TextPage } from "../text-page.js";

export interface Stamp {
  op: "snapshot" | "insert" | "update" | "delete" | "truncate";
  position: bigint;
  seq: number;
  micros: bigint | null;
}

/** `wanted` limits the source's columns. */
export function logBatch(page: TextPage, key: string[], stamps: Stamp[], wanted?: string[]): Batch {
  const names = page.fields.map(({ name }) => name);
  const keyColumns = key.map((name) => names.indexOf(findColumn(names, name)));
  const keyOf = (row: number): string => JSON.stringify(keyColumns.map((column) => page.cell(row, column)));
  const isWanted = (name: string): boolean => wanted?.includes(name.replace(/__varchar$/, "")) ?? true;
  const meta = {
    _op: columnOf(
      "text",
      stamps.map(({ op }) => op),
    ),
    _position: columnOf(
      "integer",
      stamps.map(({ position }) => position),
    ),
    _seq: columnOf(
      "integer",
      stamps.map(({ seq }) => BigInt(seq)),
    ),
    _key: columnOf(
      "text",
      stamps.map(({ op }, row) => (op === "truncate" ? null : keyOf(row))),
    ),
    _changed_at: columnOf(
      "timestamp",
      stamps.map(({ micros }) => micros),
    ),
  };
  const own = [...columnsOf(page.batch())].filter(([name]) => isWanted(name));
  const renamed = own.map(
    ([name, column]) => [Object.hasOwn(meta, name.toLowerCase()) ? `${name}__source` : name, column] as const,
  );
  return batchOf([...renamed, ...Object.entries(meta)]);
}
