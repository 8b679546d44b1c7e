// A segment of the write-ahead log is a run of records: the segment's 8-byte mark, a length, a CRC-32, and the writes
// that were synced together. A record is written only once the one before it is durable, so a power cut can tear only
// the last. A segment that was closed in good order ends in an empty record.
import { crc32 } from "node:zlib";
import type { Rows, SparseColumn } from "../../table/rows/rows.js";

/** An `Idempotency-Key`, and the request that it came with. Both are hashes. */
export interface WriteKey {
  id: string;
  digest: string;
}

export interface Entry {
  tables: Rows[];
  key?: WriteKey;
  /** In the log of a live pipeline, in place of tables. */
  frames?: unknown[];
  /** Takes back the record just before, whose sync failed and whose writers were refused. */
  revokes?: true;
}

export interface Segment {
  /** `<number>-<mark in hex>.wal`. The mark is random, so no name is used twice and no write can imitate a record. */
  name: string;
  /** Bytes after these belong to a write that failed. */
  size: number;
}

const headerBytes = 16;
const padding = new Uint8Array(8);
const aligned = (length: number): number => Math.ceil(length / 8) * 8;
const markOf = (name: string): Buffer => Buffer.from(name.slice(-20, -4), "hex");

/** A JSON description with lengths in place of arrays, then the arrays, each at a multiple of 8 bytes. */
export function encodeEntry(entry: Entry): Uint8Array[] {
  const arrays: Uint8Array[] = [];
  const place = (array?: Uint8Array | Int32Array): number | undefined => {
    if (array) arrays.push(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return array?.byteLength;
  };
  const tables = entry.tables.map((rows) => ({
    ...rows,
    columns: rows.columns.map((one) => ({
      ...one,
      rows: place(one.rows),
      values: place(one.values),
      ends: place(one.ends),
    })),
  }));
  const description = Buffer.from(JSON.stringify({ ...entry, tables }));
  const length = Buffer.alloc(8);
  length.writeUInt32LE(description.length);
  return [length, description, ...arrays]
    .flatMap((array) => [array, padding.subarray(0, aligned(array.length) - array.length)])
    .filter((array) => array.length > 0);
}

export const lengthOf = (chunks: Uint8Array[]): number => chunks.reduce((sum, { length }) => sum + length, 0);

function* decodeEntries(record: Buffer): Generator<Entry> {
  let at = 0;
  const next = (length: unknown): Buffer => {
    const bytes = record.subarray(at, at + Number(length));
    at += aligned(bytes.length);
    return bytes;
  };
  const numbers = (length: unknown): Int32Array | undefined =>
    length === undefined ? undefined : new Int32Array(record.buffer, next(length).byteOffset, Number(length) / 4);
  const restore = (one: SparseColumn): SparseColumn => ({
    ...one,
    rows: numbers(one.rows),
    values: next(one.values),
    ends: numbers(one.ends),
  });
  while (at < record.length) {
    const entry: Entry = JSON.parse(next(next(8).readUInt32LE()).toString());
    for (const rows of entry.tables) rows.columns = rows.columns.map(restore);
    yield entry;
  }
}

export function recordOf(segment: string, entries: Uint8Array[][]): Uint8Array[] {
  const parts = entries.flat();
  // Large arrays are written from where they are, but a call takes only so many.
  const body = parts.length > 500 ? [Buffer.concat(parts)] : parts;
  const header = Buffer.alloc(headerBytes);
  markOf(segment).copy(header);
  header.writeUInt32LE(lengthOf(body), 8);
  const sum = body.reduce((sum, part) => crc32(part, sum), crc32(header.subarray(0, 12)));
  header.writeUInt32LE(sum, 12);
  return [header, ...body];
}

/** Every whole write in a segment, and how many bytes before its last good record are damaged. */
export function readSegment(name: string, bytes: Buffer): { entries: Entry[]; damagedBytes: number } {
  const mark = markOf(name);
  const entries: Entry[] = [];
  let [goodEnd, damagedBytes, countBefore] = [0, 0, 0];
  for (let at = bytes.indexOf(mark); at >= 0 && at + headerBytes <= bytes.length; ) {
    const end = at + headerBytes + bytes.readUInt32LE(at + 8);
    const record = bytes.subarray(at + headerBytes, end);
    const sum = crc32(bytes.subarray(at, at + 12));
    const good = end <= bytes.length && (record.length ? crc32(record, sum) : sum) === bytes.readUInt32LE(at + 12);
    if (good) {
      const own = [...decodeEntries(record)];
      if (own[0]?.revokes) return { entries: at === goodEnd ? entries.slice(0, countBefore) : entries, damagedBytes };
      countBefore = entries.length;
      for (const entry of own) entries.push(entry);
      damagedBytes += at - goodEnd;
      goodEnd = end;
    }
    at = bytes.indexOf(mark, good ? end : at + 1);
  }
  return { entries, damagedBytes };
}
