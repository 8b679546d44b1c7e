import { type Batch, batchOf, columnsOf } from "../../../../table/batch.js";
import { columnOf } from "../../../../table/column.js";
import type { Fingerprint } from "../../../files/content.js";
import type { ReadFilesOptions } from "./definition.js";

/** A stretch of a file. The fingerprint finds its content again, under any name. */
export interface FileMark extends Fingerprint {
  /** What `file_column` gave its rows. */
  relative: string;
  /** The names that lead to it in an archive or a workbook. */
  inside: string[];
  encoding?: string;
  /** Whether `from` and `to` count rows, as in Parquet, and not bytes. */
  isRows: boolean;
  from: number;
  to: number;
}

export const labelled = (batch: Batch, { file_column }: ReadFilesOptions, relative: string): Batch =>
  file_column
    ? batchOf(columnsOf(batch).set(file_column, columnOf("text", Array(batch.numRows).fill(relative))))
    : batch;
