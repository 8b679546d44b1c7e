// One exact version of parquet-wasm, with fixed properties. Frozen: see docs/values.md. It needs no Arrow.

import { free } from "../../platform/system/buffers.js";
import { parquetLibrary } from "../parquet-library.js";

const rowGroupRows = 131_072;
/** A column with more different values than fit here is both smaller and quicker to write without a dictionary. */
const dictionaryBytes = 128 * 1024;

/** All that a file is made from, in a form that can go to another thread. */
export interface LargeFile {
  /** The rows as an Arrow IPC stream, which encoding uses up. */
  stream: Uint8Array;
  metadata?: Map<string, string>;
  /** The columns to write as differences. */
  rising: string[];
}

export function encodeLarge({ stream, metadata, rising }: LargeFile): Uint8Array {
  const parquet = parquetLibrary();
  let properties = new parquet.WriterPropertiesBuilder()
    .setCompression(parquet.Compression.ZSTD)
    .setStatisticsEnabled(parquet.EnabledStatistics.Chunk)
    .setDictionaryPageSizeLimit(dictionaryBytes)
    .setMaxRowGroupSize(rowGroupRows);
  if (metadata) properties = properties.setKeyValueMetadata(metadata);
  for (const name of rising) {
    properties = properties
      .setColumnDictionaryEnabled(name, false)
      .setColumnEncoding(name, parquet.Encoding.DELTA_BINARY_PACKED);
  }
  const table = parquet.Table.fromIPCStream(stream);
  free(stream);
  return parquet.writeParquet(table, properties.build());
}
