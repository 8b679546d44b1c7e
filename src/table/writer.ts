import path from "node:path";
import { sha256 } from "../../protocol/crypto.js";
import type { Priority } from "../../protocol/names.js";
import type { OutputFile } from "../platform/module.js";
import type { System } from "../platform/system/system.js";
import { type Batch, columnsOf, groupRows, take } from "./batch.js";
import { readerOf, typeOf } from "./column.js";
import { encodeParquet } from "./parquet.js";
import { floorDivide } from "./types.js";

export interface TableOptions {
  /** `database.table`. */
  table: string;
  /** `hour` gives Arc's layout, `database/table/YYYY/MM/DD/HH/`, by each row's `time`. */
  partition?: "hour" | "day" | "none";
  priority?: Priority;
}

interface Pending {
  folder: string;
  batches: Batch[];
  bytes: number;
}

/** Encoding holds about four copies of a file's rows, so this bounds the writer's memory. */
const maxPendingBytes = 8 * 2 ** 20;
/** What a batch costs beyond its buffers, for each column. */
const columnOverheadBytes = 1024;
const periods = { hour: { micros: 3_600_000_000n, digits: 13 }, day: { micros: 86_400_000_000n, digits: 10 } };

/** Turns batches into Parquet files in a scratch folder, ready for `node.commit`. Each schema gets its own files. */
export class TableWriter {
  readonly #pending = new Map<string, Pending>();
  #bytes = 0;
  #files: OutputFile[] = [];

  constructor(
    private readonly options: TableOptions,
    private readonly folder: string,
    private readonly system: Pick<System, "clock" | "disk" | "random">,
  ) {}

  add(batch: Batch): void {
    if (batch.numRows === 0) return;
    const schema = JSON.stringify(batch.schema.fields.map(({ name, type }) => [name, String(type)]));
    for (const [folder, part] of this.#partitions(batch)) {
      const pending = this.#pending.get(folder + schema) ?? { folder, batches: [], bytes: 0 };
      this.#pending.set(folder + schema, pending);
      const bytes = part.data.byteLength + part.numCols * columnOverheadBytes;
      pending.batches.push(part);
      pending.bytes += bytes;
      this.#bytes += bytes;
      if (this.#bytes >= maxPendingBytes) this.#write();
    }
  }

  /** Writes what is pending, and returns the files made since the last call. */
  finish(): OutputFile[] {
    this.#write();
    return this.#files.splice(0);
  }

  *#partitions(batch: Batch): Generator<[folder: string, Batch]> {
    const { partition = "none" } = this.options;
    if (partition === "none") return yield ["", batch];
    const { micros, digits } = periods[partition];
    const time = columnsOf(batch).get("time");
    const read = time && typeOf(time) === "timestamp" ? readerOf(time) : () => null;
    const now = BigInt(Math.floor(this.system.clock.now())) * 1000n;
    const groups = groupRows(batch.numRows, (row) => floorDivide((read(row) as bigint | null) ?? now, micros));
    for (const [period, rows] of groups) {
      const start = new Date(Number((period * micros) / 1000n)).toJSON() ?? "0000-00-00T00";
      yield [`${start.slice(0, digits).replace(/[-T]/g, "/")}/`, groups.size === 1 ? batch : take(batch, rows)];
    }
  }

  #write(): void {
    const { clock, disk, random } = this.system;
    const [database, table] = this.options.table.split(/\.(.*)/s);
    for (const { folder, batches } of this.#pending.values()) {
      const bytes = encodeParquet(batches);
      const stamp = new Date(clock.now()).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "_");
      const name = `${table}_${stamp}_${random(8).toString("hex")}.parquet`;
      const file = path.join(this.folder, name);
      disk.create(file, bytes);
      this.#files.push({
        file,
        path: `${database}/${table}/${folder}${name}`,
        sha256: sha256(bytes),
        size: bytes.length,
        rows: batches.reduce((sum, batch) => sum + batch.numRows, 0),
        priority: this.options.priority,
      });
    }
    this.#pending.clear();
    this.#bytes = 0;
  }
}
