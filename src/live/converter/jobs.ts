import fs from "node:fs";
import { realSystem } from "../../platform/system/system.js";
import { asBuffer } from "../../table/column.js";
import { messageParser } from "../../table/formats/message.js";
import { batchesOfSparse } from "../../table/rows/batches.js";
import type { Rows } from "../../table/rows/rows.js";
import { type Limits, Write } from "../../table/rows/write.js";
import { type TimeOptions, TimeParser } from "../../table/time.js";
import { TableWriter } from "../../table/writers/table-writer.js";
import { contentOf, type Flush, type Flushed, namingSystem } from "../buffer/flush.js";

export type TableOptions = TimeOptions & { table: string; time?: string };

interface Message {
  format: string;
  bytes: Uint8Array;
  database: string;
  limits: Limits;
  now: number;
  options: TableOptions;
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
  /** Writes a segment's rows as Parquet, for the daemon to commit. */
  flush({ file, size, folder, partition }: Flush): Flushed {
    const { tables, keys, damaged } = contentOf(file, read(file, size));
    const files = [...tables].flatMap(([table, writes]) => {
      const writer = new TableWriter({ table, partition }, folder, namingSystem(file, table, realSystem.disk), true);
      for (const batch of batchesOfSparse(writes)) writer.add(batch);
      return writer.finish();
    });
    return { files, keys, damaged };
  },

  async readMessage({ format, bytes, database, limits, now, options }: Message): Promise<Rows[]> {
    const write = new Write(database, limits, now);
    (await messageParser(format))(asBuffer(bytes), write, { ...options, times: new TimeParser(options) });
    return write.finish();
  },
};

export type Jobs = typeof jobs;
