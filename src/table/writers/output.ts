// Where a table's files go, and what their caller is told of them.
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import type { Priority } from "../../../protocol/names.js";
import type { OutputFile } from "../../platform/module.js";
import type { System } from "../../platform/system/system.js";
import { readFooter, timeRangeOf } from "./footer.js";

export interface TableOptions {
  /** `database.table`. */
  table: string;
  /** `hour` gives Arc's layout, `database/table/YYYY/MM/DD/HH/`, by each row's `time`. */
  partition?: "hour" | "day" | "none";
  priority?: Priority;
}

export type WriterSystem = Pick<System, "disk" | "random"> & { clock: Pick<System["clock"], "now"> };

export const periods = { hour: { micros: 3_600_000_000n, digits: 13 }, day: { micros: 86_400_000_000n, digits: 10 } };

/** The folder of the period that has this number, counted from 1970. */
export function periodFolder(partition: keyof typeof periods, period: bigint): string {
  const { micros, digits } = periods[partition];
  const start = new Date(Number((period * micros) / 1000n)).toJSON() ?? "0000-00-00T00";
  return `${start.slice(0, digits).replace(/[-T]/g, "/")}/`;
}

export interface Encoded {
  bytes: Uint8Array;
  /** The partition's folder within the table's. */
  within: string;
}

/** Names a table's file, and puts it in a scratch folder. */
export function saveFile(
  { bytes, within }: Encoded,
  options: TableOptions,
  folder: string,
  system: WriterSystem,
): OutputFile {
  const [database, table] = options.table.split(/\.(.*)/s);
  const stamp = new Date(system.clock.now()).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "_");
  const name = `${table}_${stamp}_${system.random(8).toString("hex")}.parquet`;
  const file = path.join(folder, name);
  system.disk.create(file, bytes);
  const footer = readFooter(bytes);
  return {
    file,
    path: `${database}/${table}/${within}${name}`,
    sha256: sha256(bytes),
    size: bytes.length,
    rows: footer.rows,
    time: timeRangeOf(footer),
    priority: options.priority,
  };
}
