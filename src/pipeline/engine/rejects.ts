// The rows of a `quarantine.<pipeline>` table, and the way back from them to batches.
import { type Batch, batchOfRows, columnsOf, groupRows, typesOf } from "../../table/batch.js";
import { type Column, valuesOf } from "../../table/column.js";
import { parserOf, textReader } from "../../table/convert.js";
import { readParquet } from "../../table/parquet.js";
import type { Type } from "../../table/types.js";

const layout: [string, Type][] = [
  ["time", "timestamp"],
  ["run", "text"],
  ["step", "text"],
  ["reason", "text"],
  ["row", "text"],
  ["types", "text"],
];

/** Each value is kept as text, which loses nothing, with the types that it had. */
export function rejectsOf(
  batch: Batch,
  reasons: [number, string][],
  at: { now: number; run: string; step: string },
): Batch {
  const readers = [...columnsOf(batch)].map(([name, column]) => [name, textReader(column)] as const);
  const types = JSON.stringify(typesOf(batch));
  const time = BigInt(Math.floor(at.now)) * 1000n;
  const json = (row: number): string =>
    JSON.stringify(Object.fromEntries(readers.map(([name, read]) => [name, read(row)])));
  return batchOfRows(
    layout,
    reasons.map(([row, reason]) => [time, at.run, at.step, reason, json(row), types]),
  );
}

export async function* readRejects(file: string): AsyncGenerator<Batch> {
  for await (const batch of readParquet(file)) {
    const [rows = [], layouts = []] = ["row", "types"].map(
      (name) => valuesOf(columnsOf(batch).get(name) as Column) as string[],
    );
    for (const [text, members] of groupRows(batch.numRows, (row) => layouts[row] as string)) {
      const types: [string, Type][] = JSON.parse(text);
      const parsers = types.map(([name, type]) => [name, parserOf(type)] as const);
      const objects = members.map((row): Record<string, string | null> => JSON.parse(rows[row] as string));
      yield batchOfRows(
        types,
        objects.map((object) =>
          parsers.map(([name, parse]) => (object[name] === null ? null : parse(object[name] as string))),
        ),
      );
    }
  }
}
