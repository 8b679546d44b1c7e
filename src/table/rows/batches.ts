// Sparse rows as Arrow batches. Only child processes load this.
import { type Batch, batchOf } from "../batch.js";
import { type Column, columnOf, typeOf } from "../column.js";
import { Reasons, textReader } from "../convert.js";
import { typeColumn } from "../infer.js";
import { setOddAside } from "../odd-numbers.js";
import type { Type } from "../types.js";
import { columnOfCells } from "../writers/arrow.js";
import { type Assembled, assembleWhole, assembleWrites } from "./assemble.js";
import type { Rows } from "./rows.js";

/** Numbers of several types take the narrowest one that keeps every digit. If there is none, the odd ones go beside. */
function unite({ name, parts }: Assembled["columns"][number], length: number, taken: Set<string>): [string, Column][] {
  const columns = parts.map(({ type, cells }) => columnOfCells(type, cells, length));
  if (columns.length === 1) return [[name, columns[0] as Column]];
  const readers = columns.map(textReader);
  const texts = Array.from({ length }, (_, row) =>
    readers.reduce((text: string | null, read) => text ?? read(row), null),
  );
  const column = columnOf("text", texts);
  const infer = (values: Column, known: Type = "double"): Column =>
    typeColumn(name, values, known, false, {}, new Reasons());
  const united = infer(column, "null");
  if (typeOf(united) !== "text") return [[name, united]];
  const apart = setOddAside([name, column], { known: "double", taken }, infer);
  return apart ? [[name, apart.numbers], apart.beside] : [[name, united]];
}

function batchOfAssembled({ length, columns }: Assembled): Batch {
  const taken = new Set(columns.map(({ name }) => name.toLowerCase()));
  return batchOf(columns.flatMap((column) => unite(column, length, taken)));
}

/** All of `rows` as one batch. */
export const batchOfSparse = (rows: Rows): Batch => batchOfAssembled(assembleWhole(rows));

/** Writes to one table as few batches of bounded size. */
export function* batchesOfSparse(writes: Rows[]): Generator<Batch> {
  for (const assembled of assembleWrites(writes)) yield batchOfAssembled(assembled);
}
