import type { OutputFile } from "../../platform/module.js";
import { free } from "../../platform/system/buffers.js";
import { type Batch, columnsOf, groupRows, take } from "../batch.js";
import { readerOf, typeOf } from "../column.js";
import { floorDivide } from "../types.js";
import { sheetOf } from "./arrow.js";
import { encodeParquet, largeWriter } from "./large.js";
import { type Encoded, periodFolder, periods, saveFile, type TableOptions, type WriterSystem } from "./output.js";
import { smallWriter } from "./small.js";

interface Pending {
  within: string;
  /** Each batch with those of its rows that belong here, unless all do. They are copied out only to be written. */
  parts: [batch: Batch, rows?: number[]][];
  bytes: number;
}

/** Encoding holds about five copies of a file's rows, so this bounds the writer's memory. */
const maxFileBytes = 8 * 2 ** 20;
/** Rows that are spread over many files may wait longer, since the files are encoded one by one. */
const maxPendingBytes = 4 * maxFileBytes;
/** What a batch costs beyond its buffers, for each column. */
const columnOverheadBytes = 1024;
const partOverheadBytes = 200;

function encode({ parts, within }: Pending): Encoded {
  const batches = parts.map(([batch, rows]) => (rows ? take(batch, rows) : batch));
  const sheet = sheetOf(batches);
  if (!sheet) return { bytes: encodeParquet(batches), within };
  const bytes = smallWriter.write(sheet) ?? largeWriter.write(sheet);
  // The values of several batches were copied to join them.
  if (batches.length > 1) for (const { values } of sheet.columns) free(values);
  return { bytes, within };
}

function freeBatch({ data }: Batch): void {
  for (const { values, valueOffsets } of data.children) for (const part of [values, valueOffsets]) if (part) free(part);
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
    /** Set where nothing else uses the batches, so that their memory is freed as soon as they are written. */
    private readonly ownsBatches = false,
  ) {}

  add(batch: Batch): void {
    if (batch.numRows === 0) return;
    const schema = JSON.stringify(
      batch.schema.fields.map(({ name, type, metadata }) => [name, String(type), ...metadata]),
    );
    // A sheet gives each cell 8 bytes, however narrow its type.
    const bytes =
      Math.max(batch.data.byteLength, batch.numRows * batch.numCols * 8) + batch.numCols * columnOverheadBytes;
    let isFull = false;
    for (const [within, rows] of this.#partitions(batch)) {
      const pending = this.#pending.get(within + schema) ?? { within, parts: [], bytes: 0 };
      this.#pending.set(within + schema, pending);
      pending.parts.push([batch, rows]);
      pending.bytes += rows ? (bytes * rows.length) / batch.numRows + batch.numCols * columnOverheadBytes : bytes;
      isFull ||= pending.bytes >= maxFileBytes;
      this.#bytes += rows ? rows.length * 8 + partOverheadBytes : 0;
    }
    this.#bytes += bytes;
    if (isFull || this.#bytes >= maxPendingBytes) this.#write();
  }

  /** Writes what is pending, and returns the files made since the last call. */
  finish(): OutputFile[] {
    this.#write();
    return this.#files.splice(0);
  }

  *#partitions(batch: Batch): Generator<[within: string, rows?: number[]]> {
    const { partition = "none" } = this.options;
    if (partition === "none") return yield [""];
    const { micros } = periods[partition];
    const time = columnsOf(batch).get("time");
    const read = time && typeOf(time) === "timestamp" ? readerOf(time) : () => null;
    const now = BigInt(Math.floor(this.system.clock.now())) * 1000n;
    const groups = groupRows(batch.numRows, (row) => floorDivide((read(row) as bigint | null) ?? now, micros));
    for (const [period, rows] of groups) yield [periodFolder(partition, period), groups.size === 1 ? undefined : rows];
  }

  #write(): void {
    for (const pending of this.#pending.values()) {
      this.#files.push(saveFile(encode(pending), this.options, this.folder, this.system));
    }
    if (this.ownsBatches) for (const { parts } of this.#pending.values()) for (const [batch] of parts) freeBatch(batch);
    this.#pending.clear();
    this.#bytes = 0;
  }
}
