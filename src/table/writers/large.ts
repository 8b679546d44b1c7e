// The writer of large files. Frozen: see docs/values.md. Only child processes load this.
import { DataType, Table, tableFromIPC, tableToIPC } from "apache-arrow";
import { writerIds } from "../../../protocol/values/recipe.js";
import type { Sheet } from "../../../protocol/values/sheet.js";
import type { Batch } from "../batch.js";
import type { Column } from "../column.js";
import { parquetLibrary } from "../parquet-library.js";
import { batchOfSheet, metadataOf, sheetOf } from "./arrow.js";
import { metadataKey, metadataText, readFooter } from "./footer.js";
import type { FrozenWriter } from "./frozen-writer.js";
import { encodeLarge, type LargeFile } from "./large-encoder.js";

/** Rising integers, such as IDs, are tiny as differences and slow in a dictionary. The first values decide. */
function isCounter(column?: Column): boolean {
  if (!column || !DataType.isInt(column.type) || column.length < 2) return false;
  const { values } = column;
  for (let row = 1; row < Math.min(column.length, 256); row++) if (values[row] <= values[row - 1]) return false;
  return true;
}

/** Batches that share one schema, as a file. Where one batch ends can change its bytes. */
export function largeFileOf(
  batches: Batch[],
  metadata = metadataText(batches[0]?.schema.fields.map((field) => ({ name: field.name, ...metadataOf(field) })) ?? []),
): LargeFile {
  const table = new Table(batches);
  const rising = table.schema.fields
    .filter(({ name, type }) => DataType.isTimestamp(type) || isCounter(table.getChild(name)?.data[0]))
    .map(({ name }) => name);
  return {
    stream: tableToIPC(table, "stream"),
    metadata: metadata ? new Map([[metadataKey, metadata]]) : undefined,
    rising,
  };
}

export const largeFileOfSheet = (sheet: Sheet): LargeFile =>
  largeFileOf([batchOfSheet(sheet)], metadataText(sheet.fields));

export const encodeParquet = (batches: Batch[]): Uint8Array => encodeLarge(largeFileOf(batches));

function read(bytes: Uint8Array): Sheet | undefined {
  const { rows, metadata } = readFooter(bytes);
  const sheet = sheetOf(tableFromIPC(parquetLibrary().readParquet(bytes, { batchSize: rows }).intoIPCStream()).batches);
  for (const field of sheet?.fields ?? []) if (metadata.has(field.name)) field.metadata = metadata.get(field.name);
  return sheet;
}

export const largeWriter = {
  id: writerIds.large,
  write: (sheet: Sheet): Uint8Array => encodeLarge(largeFileOfSheet(sheet)),
  read,
} satisfies FrozenWriter;
