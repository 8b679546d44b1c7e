import type { OutputFile } from "../../platform/module.js";
import { type Batch, columnsOf, groupRows, take } from "../batch.js";
import { readerOf, typeOf } from "../column.js";
import { floorDivide } from "../types.js";
import { sheetOf } from "./arrow.js";
import { encodeParquet, largeWriter } from "./large.js";
import { type Encoded, periodFolder, periods, saveFile, type TableOptions, type WriterSystem } from "./output.js";
import { smallWriter } from "./small.js";

interface Pending {
  within: string;
  batches: Batch[];
}

/** Encoding holds about five copies of a file's rows, so this bounds the writer's memory. */
const maxPendingBytes = 8 * 2 ** 20;
/** What a batch costs beyond its buffers, for each column. */
const columnOverheadBytes = 1024;

function encode({ batches, within }: Pending): Encoded {
  const sheet = sheetOf(batches);
  return { bytes: sheet ? (smallWriter.write(sheet) ?? largeWriter.write(sheet)) : encodeParquet(batches), within };
}

/** Turns batches into Parquet files in a scratch folder, ready for `node.commit`. Each schema gets its own files. */
export class TableWriter {
  readonly #pending = new Map<string, Pending>();
  #bytes = 0;
  #files: OutputFile[] = [];

  constructor(
    private readonly options: TableOptions,
    private readonly folder: string,
    private readonly system: WriterSystem,
  ) {}

  add(batch: Batch): void {
    if (batch.numRows === 0) return;
    const schema = JSON.stringify(
      batch.schema.fields.map(({ name, type, metadata }) => [name, String(type), ...metadata]),
    );
    for (const [within, part] of this.#partitions(batch)) {
      const pending = this.#pending.get(within + schema) ?? { within, batches: [] };
      this.#pending.set(within + schema, pending);
      // A sheet gives each cell 8 bytes, however narrow its type.
      const bytes =
        Math.max(part.data.byteLength, part.numRows * part.numCols * 8) + part.numCols * columnOverheadBytes;
      pending.batches.push(part);
      this.#bytes += bytes;
      if (this.#bytes >= maxPendingBytes) this.#write();
    }
  }

  /** Writes what is pending, and returns the files made since the last call. */
  finish(): OutputFile[] {
    this.#write();
    return this.#files.splice(0);
  }

  *#partitions(batch: Batch): Generator<[within: string, Batch]> {
    const { partition = "none" } = this.options;
    if (partition === "none") return yield ["", batch];
    const { micros } = periods[partition];
    const time = columnsOf(batch).get("time");
    const read = time && typeOf(time) === "timestamp" ? readerOf(time) : () => null;
    const now = BigInt(Math.floor(this.system.clock.now())) * 1000n;
    const groups = groupRows(batch.numRows, (row) => floorDivide((read(row) as bigint | null) ?? now, micros));
    for (const [period, rows] of groups)
      yield [periodFolder(partition, period), groups.size === 1 ? batch : take(batch, rows)];
  }

  #write(): void {
    for (const pending of this.#pending.values()) {
      this.#files.push(saveFile(encode(pending), this.options, this.folder, this.system));
    }
    this.#pending.clear();
    this.#bytes = 0;
  }
}
