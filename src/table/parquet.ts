import { openAsBlob } from "node:fs";
import { DataType, tableFromIPC } from "apache-arrow";
import type { RecordBatch as EncodedBatch } from "parquet-wasm/node";
import { Fault, messageOf } from "../../protocol/fault.js";
import { type Batch, batchOf, columnsOf } from "./batch.js";
import { columnOf, typeOf, valuesOf, withUnit } from "./column.js";
import type { FileParser } from "./formats/format.js";
import { parquetLibrary } from "./parquet-library.js";
import { unitsIn } from "./units.js";
import { metadataKey } from "./writers/footer.js";

// A row group is read whole, and wasm memory never shrinks.
const maxRowGroupBytes = 512 * 2 ** 20;

function badParquet(problem: string): Fault {
  const remedy = "Replace it with a complete copy, or move it away.";
  return new Fault("bad_data", "bad_parquet", `It is not a readable Parquet file: ${problem}.`, remedy);
}

/** Each batch would bring its own dictionary, which a file that joins them cannot have. */
function withoutDictionaries(batch: Batch, units: Map<string, string>): Batch {
  return batchOf(
    [...columnsOf(batch)].map(([name, column]) => [
      name,
      withUnit(
        DataType.isDictionary(column.type) ? columnOf(typeOf(column), valuesOf(column)) : column,
        units.get(name),
      ),
    ]),
  );
}

async function* decode(file: string): AsyncGenerator<Batch> {
  const source = await parquetLibrary().ParquetFile.fromFile(await openAsBlob(file));
  try {
    const metadata = source.metadata();
    const groups = metadata.rowGroups();
    const declared = groups.reduce((sum, group) => sum + group.numRows(), 0);
    const tooLarge = groups.some((group) => group.compressedSize() > maxRowGroupBytes);
    const whole = metadata.fileMetadata();
    const units = unitsIn(whole.keyValueMetadata().get(metadataKey));
    for (const handle of [metadata, whole, ...groups]) handle.free();
    if (tooLarge) throw new Error("a row group is over the limit of 512 MiB");
    let rows = 0;
    for await (const encoded of await source.stream({ batchSize: 16_384, concurrency: 1 })) {
      for (const batch of tableFromIPC((encoded as EncodedBatch).intoIPCStream()).batches) {
        rows += batch.numRows;
        yield withoutDictionaries(batch, units);
      }
    }
    if (rows !== declared) throw new Error(`${rows} of its ${declared} rows can be read`);
  } finally {
    source.free();
  }
}

/** Streams a file a row group at a time. It throws rather than give fewer rows than the file declares. */
export async function* readParquet(file: string): AsyncGenerator<Batch> {
  try {
    yield* decode(file);
  } catch (error) {
    throw badParquet(messageOf(error).replace(/\.$/, ""));
  }
}

export const parquetFile: FileParser = async function* (file) {
  for await (const batch of readParquet(file)) yield { rows: { batch, untyped: new Set() }, broken: [] };
};
