// Sparse rows as Arrow batches. Only child processes load this.
import { type Batch, batchOf } from "../batch.js";
import { type Column, columnOf } from "../column.js";
import { Reasons, textReader } from "../convert.js";
import { typeColumn } from "../infer.js";
import { columnOfCells } from "../writers/arrow.js";
import { type Assembled, assembleWhole, assembleWrites } from "./assemble.js";
import type { Rows } from "./rows.js";

/** Numbers of several types take the narrowest one that keeps every digit. */
function unite({ name, parts }: Assembled["columns"][number], length: number): Column {
  const columns = parts.map(({ type, cells }) => columnOfCells(type, cells, length));
  if (columns.length === 1) return columns[0] as Column;
  const readers = columns.map(textReader);
  const texts = Array.from({ length }, (_, row) =>
    readers.reduce((text: string | null, read) => text ?? read(row), null),
  );
  return typeColumn(name, columnOf("text", texts), "null", false, {}, new Reasons());
}

const batchOfAssembled = ({ length, columns }: Assembled): Batch =>
  batchOf(columns.map((column) => [column.name, unite(column, length)]));

/** All of `rows` as one batch. */
export const batchOfSparse = (rows: Rows): Batch => batchOfAssembled(assembleWhole(rows));

/** Writes to one table as few batches of bounded size. */
export function* batchesOfSparse(writes: Rows[]): Generator<Batch> {
  for (const assembled of assembleWrites(writes)) yield batchOfAssembled(assembled);
}
