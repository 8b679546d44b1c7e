import { free } from "../../platform/system/buffers.js";
import { type Batch, columnsOf, groupRows, take } from "../batch.js";
import { readerOf, typeOf } from "../column.js";
import { floorDivide } from "../types.js";
import { sheetOf } from "./arrow.js";
import { largeFileOf, largeFileOfSheet } from "./large.js";
import type { LargeFile } from "./large-encoder.js";
import { periodFolder, periods, type TableOptions, type WriterSystem } from "./output.js";
import { smallWriter } from "./small.js";

/** One file: a small one's bytes, or a large one that is yet to be encoded. */
export interface Cut {
  content: Uint8Array | LargeFile;
  /** The partition's folder within the table's. */
  within: string;
}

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

function cutOf({ parts, within }: Pending): Cut {
  const batches = parts.map(([batch, rows]) => (rows ? take(batch, rows) : batch));
  const sheet = sheetOf(batches);
  if (!sheet) return { content: largeFileOf(batches), within };
  const content = smallWriter.write(sheet) ?? largeFileOfSheet(sheet);
  // The values of several batches were copied to join them.
  if (batches.length > 1) for (const { values } of sheet.columns) free(values);
  return { content, within };
}

function freeBatch({ data }: Batch): void {
  for (const { values, valueOffsets } of data.children) for (const part of [values, valueOffsets]) if (part) free(part);
}

/** Gathers batches into files of bounded size. Each partition and each schema gets its own files. */
export class FileCutter {
  readonly #pending = new Map<string, Pending>();
  #bytes = 0;

  constructor(
    private readonly partition: TableOptions["partition"],
    private readonly clock: WriterSystem["clock"],
    /** Set where nothing else uses the batches, so that their memory is freed as soon as they are cut. */
    private readonly ownsBatches = false,
  ) {}

  /** Returns whether it is time to `cut`. */
  add(batch: Batch): boolean {
    if (batch.numRows === 0) return false;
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
    return isFull || this.#bytes >= maxPendingBytes;
  }

  /** All that is pending, a file at a time. */
  *cut(): Generator<Cut> {
    const all = [...this.#pending.values()];
    this.#pending.clear();
    this.#bytes = 0;
    for (const pending of all) {
      const cut = cutOf(pending);
      // A batch may have rows in each of the files.
      if (this.ownsBatches && pending === all.at(-1))
        for (const [batch] of all.flatMap(({ parts }) => parts)) freeBatch(batch);
      yield cut;
    }
  }

  *#partitions(batch: Batch): Generator<[within: string, rows?: number[]]> {
    const { partition = "none" } = this;
    if (partition === "none") return yield [""];
    const { micros } = periods[partition];
    const time = columnsOf(batch).get("time");
    const read = time && typeOf(time) === "timestamp" ? readerOf(time) : () => null;
    const now = BigInt(Math.floor(this.clock.now())) * 1000n;
    const groups = groupRows(batch.numRows, (row) => floorDivide((read(row) as bigint | null) ?? now, micros));
    for (const [period, rows] of groups) yield [periodFolder(partition, period), groups.size === 1 ? undefined : rows];
  }
}
