// A segment's rows as Parquet files. The daemon writes few rows itself, and leaves many to the converter.
import fs from "node:fs/promises";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import type { SourceGap } from "../../../protocol/ledger.js";
import { type Sheet, viewOf } from "../../../protocol/values/sheet.js";
import type { OutputFile } from "../../platform/module.js";
import { assembleWrites, sheetOfAssembled } from "../../table/rows/assemble.js";
import { quarantined } from "../../table/rows/quarantine.js";
import type { Rows } from "../../table/rows/rows.js";
import { floorDivide } from "../../table/types.js";
import { type Encoded, periodFolder, periods, saveFile, type WriterSystem } from "../../table/writers/output.js";
import { maxSmallWeight, smallWriter } from "../../table/writers/small.js";
import { originOf, segmentTime } from "./folder.js";
import { readSegment, type WriteKey } from "./segment.js";

export interface Flush {
  file: string;
  size: number;
  /** Where the Parquet files go. */
  folder: string;
  partition: "hour" | "none";
}

export interface Flushed {
  files: OutputFile[];
  keys: WriteKey[];
  damaged: boolean;
}

/** A segment of writes of one row each is many times the size of its rows. */
const maxSmallSegmentBytes = 4 << 20;

export function contentOf(file: string, bytes: Buffer): Omit<Flushed, "files"> & { tables: Map<string, Rows[]> } {
  const segment = path.basename(file);
  const { entries, damagedBytes } = readSegment(segment, bytes);
  const writes = entries.flatMap((entry) => entry.tables);
  if (damagedBytes > 0) {
    const reason = `${damagedBytes} bytes of acknowledged writes were damaged on disk, and their rows are lost`;
    writes.push(quarantined(segmentTime(segment), "buffer", reason, { segment }));
  }
  const tables = new Map<string, Rows[]>(writes.map(({ table }) => [table, []]));
  for (const rows of writes) tables.get(rows.table)?.push(rows);
  return { tables, keys: entries.flatMap(({ key }) => key ?? []), damaged: damagedBytes > 0 };
}

/** Nothing says which table the lost writes were for. Their time is taken to be near that of the writes beside them. */
export function damageIn(segment: string, files: OutputFile[], now: number): SourceGap {
  const times = files.flatMap(({ time }) => (time ? [time.min, time.max] : []));
  const span = [segmentTime(segment), Math.ceil(now), ...times];
  const [from, until] = [Math.min(...span), Math.max(...span)];
  return { source: "its write buffer", from, until, reason: "acknowledged writes were damaged on disk" };
}

/**
 * Makes the names of a table's files follow from the segment's. So an old image that flushes it again makes the same
 * artifacts, or ones in conflict, and never the same rows under new names.
 */
export function namingSystem(file: string, table: string, disk: WriterSystem["disk"]): WriterSystem {
  const segment = originOf(path.basename(file));
  let count = 0;
  const random = (bytes: number): Buffer =>
    Buffer.from(sha256(`${segment} ${table} ${count++}`), "hex").subarray(0, bytes);
  return { disk, random, clock: { now: () => segmentTime(segment) } };
}

/** The folder of the one hour that all rows are in. */
function hourFolderOf({ fields, columns, length }: Sheet): string | undefined {
  const times = columns[fields.findIndex(({ name, type }) => name === "time" && type === "timestamp")];
  if (times?.count !== length) return undefined;
  const view = viewOf(times.values);
  const hourOf = (row: number): bigint => floorDivide(view.getBigInt64(row * 8, true), periods.hour.micros);
  for (let row = 1; row < length; row++) if (hourOf(row) !== hourOf(0)) return undefined;
  return periodFolder("hour", hourOf(0));
}

function encode(writes: Rows[], partition: Flush["partition"]): Encoded | undefined {
  const [only, more] = assembleWrites(writes);
  const sheet = only && !more ? sheetOfAssembled(only) : undefined;
  if (!sheet) return undefined;
  const within = partition === "none" ? "" : hourFolderOf(sheet);
  if (within === undefined) return undefined;
  const bytes = smallWriter.write(sheet);
  return bytes && { bytes, within };
}

/** The same files that the converter would write. If any of them needs Arrow, it writes none. */
export async function flushSmall(
  { file, size, folder, partition }: Flush,
  disk: WriterSystem["disk"],
): Promise<Flushed | undefined> {
  if (size > maxSmallSegmentBytes) return undefined;
  const { tables, keys, damaged } = contentOf(file, (await fs.readFile(file)).subarray(0, size));
  const cells = [...tables.values()].flat().reduce((sum, { count, columns }) => sum + count * columns.length, 0);
  if (cells * 8 > maxSmallWeight) return undefined;
  const encoded: [string, Encoded][] = [];
  for (const [table, writes] of tables) {
    const one = encode(writes, partition);
    if (!one) return undefined;
    encoded.push([table, one]);
  }
  const files = encoded.map(([table, one]) => saveFile(one, { table }, folder, namingSystem(file, table, disk)));
  return { files, keys, damaged };
}
