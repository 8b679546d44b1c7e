import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import type { OutputFile } from "../../platform/module.js";
import { realSystem } from "../../platform/system/system.js";
import { asBuffer } from "../../table/column.js";
import { messageParser } from "../../table/formats/message.js";
import { batchesOfSparse } from "../../table/rows/batches.js";
import { quarantined } from "../../table/rows/quarantine.js";
import type { Rows } from "../../table/rows/rows.js";
import { type Limits, Write } from "../../table/rows/write.js";
import { type TimeOptions, TimeParser } from "../../table/time.js";
import { TableWriter } from "../../table/writer.js";
import { segmentTime } from "../buffer/folder.js";
import { readSegment, type WriteKey } from "../buffer/segment.js";

export type TableOptions = TimeOptions & { table: string; time?: string };

interface Message {
  format: string;
  bytes: Uint8Array;
  database: string;
  limits: Limits;
  now: number;
  options: TableOptions;
}

interface Flush {
  file: string;
  size: number;
  /** Where the Parquet files go. */
  folder: string;
  partition: "hour" | "none";
}

/** One buffer serves every segment: a new one for each would stay resident until the next full collection. */
let space = Buffer.alloc(0);

function read(file: string, size: number): Buffer {
  if (space.length < size) space = Buffer.allocUnsafeSlow(Math.ceil(size * 1.25));
  const handle = fs.openSync(file, "r");
  try {
    let length = 0;
    for (let got = 1; got > 0 && length < size; length += got)
      got = fs.readSync(handle, space, length, size - length, length);
    return space.subarray(0, length);
  } finally {
    fs.closeSync(handle);
  }
}

export const jobs = {
  /**
   * Writes a segment's rows as Parquet, for the daemon to commit. The files' names follow from the segment's, so an old
   * image that flushes it again makes the same artifacts, or ones in conflict, and never the same rows under new names.
   */
  flush({ file, size, folder, partition }: Flush): { files: OutputFile[]; keys: WriteKey[]; damaged: boolean } {
    const segment = path.basename(file);
    const now = segmentTime(segment);
    const { entries, damagedBytes } = readSegment(segment, read(file, size));
    const writes = entries.flatMap((entry) => entry.tables);
    if (damagedBytes > 0) {
      const reason = `${damagedBytes} bytes of acknowledged writes were damaged on disk, and their rows are lost`;
      writes.push(quarantined(now, "buffer", reason, { segment }));
    }
    const tables = new Map<string, Rows[]>(writes.map(({ table }) => [table, []]));
    for (const rows of writes) tables.get(rows.table)?.push(rows);
    const files = [...tables].flatMap(([table, some]) => {
      let count = 0;
      const random = (bytes: number): Buffer =>
        Buffer.from(sha256(`${segment} ${table} ${count++}`), "hex").subarray(0, bytes);
      const system = { ...realSystem, random, clock: { ...realSystem.clock, now: () => now } };
      const writer = new TableWriter({ table, partition }, folder, system);
      for (const batch of batchesOfSparse(some)) writer.add(batch);
      return writer.finish();
    });
    return { files, keys: entries.flatMap(({ key }) => key ?? []), damaged: damagedBytes > 0 };
  },

  async readMessage({ format, bytes, database, limits, now, options }: Message): Promise<Rows[]> {
    const write = new Write(database, limits, now);
    (await messageParser(format))(asBuffer(bytes), write, { ...options, times: new TimeParser(options) });
    return write.finish();
  },
};

export type Jobs = typeof jobs;
