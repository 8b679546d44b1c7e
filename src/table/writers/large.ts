// One exact version of parquet-wasm, with fixed properties. Frozen: see docs/values.md. Only child processes load this.
import { DataType, Table, tableFromIPC, tableToIPC } from "apache-arrow";
import * as parquet from "parquet-wasm/node";
import { writerIds } from "../../../protocol/values/recipe.js";
import type { Sheet } from "../../../protocol/values/sheet.js";
import { free } from "../../platform/system/buffers.js";
import type { Batch } from "../batch.js";
import type { Column } from "../column.js";
import { batchOfSheet, metadataOf, sheetOf } from "./arrow.js";
import { metadataKey, metadataText, readFooter } from "./footer.js";
import type { FrozenWriter } from "./frozen-writer.js";

const rowGroupRows = 131_072;
/** A column with more different values than fit here is both smaller and quicker to write without a dictionary. */
const dictionaryBytes = 128 * 1024;

/** Rising integers, such as IDs, are tiny as differences and slow in a dictionary. The first values decide. */
function isCounter(column?: Column): boolean {
  if (!column || !DataType.isInt(column.type) || column.length < 2) return false;
  const { values } = column;
  for (let row = 1; row < Math.min(column.length, 256); row++) if (values[row] <= values[row - 1]) return false;
  return true;
}

/** Batches that share one schema, as the bytes of a Parquet file. Where one batch ends can change those bytes. */
export function encodeParquet(
  batches: Batch[],
  metadata = metadataText(batches[0]?.schema.fields.map((field) => ({ name: field.name, ...metadataOf(field) })) ?? []),
): Uint8Array {
  const table = new Table(batches);
  let properties = new parquet.WriterPropertiesBuilder()
    .setCompression(parquet.Compression.ZSTD)
    .setStatisticsEnabled(parquet.EnabledStatistics.Chunk)
    .setDictionaryPageSizeLimit(dictionaryBytes)
    .setMaxRowGroupSize(rowGroupRows);
  if (metadata) properties = properties.setKeyValueMetadata(new Map([[metadataKey, metadata]]));
  for (const { name, type } of table.schema.fields) {
    if (!DataType.isTimestamp(type) && !isCounter(table.getChild(name)?.data[0])) continue;
    properties = properties
      .setColumnDictionaryEnabled(name, false)
      .setColumnEncoding(name, parquet.Encoding.DELTA_BINARY_PACKED);
  }
  const stream = tableToIPC(table, "stream");
  const inWasm = parquet.Table.fromIPCStream(stream);
  free(stream);
  return parquet.writeParquet(inWasm, properties.build());
}

function read(bytes: Uint8Array): Sheet | undefined {
  const { rows, metadata } = readFooter(bytes);
  const sheet = sheetOf(tableFromIPC(parquet.readParquet(bytes, { batchSize: rows }).intoIPCStream()).batches);
  for (const field of sheet?.fields ?? []) if (metadata.has(field.name)) field.metadata = metadata.get(field.name);
  return sheet;
}

export const largeWriter = {
  id: writerIds.large,
  write: (sheet: Sheet): Uint8Array => encodeParquet([batchOfSheet(sheet)], metadataText(sheet.fields)),
  read,
} satisfies FrozenWriter;
