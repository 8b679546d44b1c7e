// What both writers put in a footer, and how it is read without a Parquet library.
import fs from "node:fs";
import { z } from "zod";
import { type Field, viewOf } from "../../../protocol/values/sheet.js";
import type { OutputFile } from "../../platform/module.js";
import { floorDivide } from "../types.js";
import { Cursor, type Struct } from "./thrift.js";

export const magic = Buffer.from("PAR1");
/** The daemon reads no longer footer than this from a file that may be anyone's. */
const maxFooterBytes = 1 << 20;
const usualTailBytes = 4000;
/** The key under which a file holds its columns' metadata, as JSON: `[["flow", {"unit": "l/min"}]]`. */
export const metadataKey = "hubward.columns";

export function metadataText(fields: Pick<Field, "name" | "metadata">[]): string | undefined {
  const pairs = fields.flatMap(({ name, metadata }) => (metadata ? [[name, metadata]] : []));
  return pairs.length > 0 ? JSON.stringify(pairs) : undefined;
}

const text = z.instanceof(Uint8Array).transform((bytes) => Buffer.from(bytes).toString());
const count = z.int().nonnegative();
const columnMetadata = z.array(z.tuple([z.string(), z.record(z.string(), z.string())]));

// The numbers are those of parquet.thrift.
const some = count.optional();
const element = z
  .object({ 1: some, 4: text, 5: some, 6: some, 7: some, 8: some, 10: z.custom<Struct>().optional() })
  .transform((one) => ({
    physical: one[1],
    name: one[4],
    children: one[5],
    converted: one[6],
    scale: one[7],
    precision: one[8],
    logical: one[10],
  }));

/** One column of one row group. */
export interface Chunk {
  /** Its row group's. */
  rows: number;
  start: number;
  unpackedBytes: number;
  textBytes: number;
  values: number;
  nulls: number | undefined;
  min: Uint8Array | undefined;
  max: Uint8Array | undefined;
}

export interface Footer {
  /** The schema's bytes as text, which is the same for files whose schemas are. */
  schema: string;
  /** The schema without its root, depth first. */
  elements: readonly z.infer<typeof element>[];
  rows: number;
  /** Row group after row group. */
  chunks: Chunk[];
  /** The keys of the file's own metadata. */
  keys: string[];
  metadata: Map<string, Record<string, string>>;
  createdBy: string;
}

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
const missing = (what: string): RangeError => new RangeError(`Its footer lacks ${what}.`);

// Backlogs have thousands of small files, so these pick their fields and build nothing for the rest.

function readStatistics(cursor: Cursor, chunk: Chunk): void {
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    if (field === 3) chunk.nulls = cursor.count();
    else if (field === 5) chunk.max = cursor.binary();
    else if (field === 6) chunk.min = cursor.binary();
    else cursor.skip();
  }
}

function readColumnMetadata(cursor: Cursor): Chunk {
  const chunk: Chunk = {
    rows: 0,
    start: -1,
    unpackedBytes: -1,
    textBytes: 0,
    values: -1,
    nulls: undefined,
    min: undefined,
    max: undefined,
  };
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    if (field === 5) chunk.values = cursor.count();
    else if (field === 6) chunk.unpackedBytes = cursor.count();
    // A dictionary, whose place is the later field, comes before the data.
    else if (field === 9 || field === 11) chunk.start = cursor.count();
    else if (field === 12) readStatistics(cursor, chunk);
    else if (field !== 16) cursor.skip();
    else {
      for (let size = cursor.field(0); size !== 0; size = cursor.field(size)) {
        if (size === 1) chunk.textBytes = cursor.count();
        else cursor.skip();
      }
    }
  }
  if (Math.min(chunk.start, chunk.unpackedBytes, chunk.values) < 0) throw missing("a column's sizes");
  return chunk;
}

function readChunk(cursor: Cursor): Chunk {
  let chunk: Chunk | undefined;
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    if (field === 3) chunk = readColumnMetadata(cursor);
    else cursor.skip();
  }
  if (!chunk) throw missing("a column's metadata");
  return chunk;
}

function readRowGroup(cursor: Cursor, chunks: Chunk[]): void {
  const first = chunks.length;
  let rows = -1;
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    if (field === 1) for (let left = cursor.items(); left > 0; left--) chunks.push(readChunk(cursor));
    else if (field === 3) rows = cursor.count();
    else cursor.skip();
  }
  if (rows < 0) throw missing("a row group's length");
  for (const chunk of chunks.slice(first)) chunk.rows = rows;
}

function readKeyValue(cursor: Cursor, footer: Footer): void {
  let key = "";
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    if (field === 1) key = bufferOf(cursor.binary()).toString();
    else if (field === 2 && key === metadataKey && !footer.keys.includes(key)) {
      footer.metadata = new Map(columnMetadata.parse(JSON.parse(bufferOf(cursor.binary()).toString())));
    } else cursor.skip();
  }
  footer.keys.push(key);
}

/** Files in a row mostly have one schema. */
let lastSchema: Pick<Footer, "schema" | "elements"> = { schema: "", elements: [] };

function readSchema(cursor: Cursor, bytes: Buffer): typeof lastSchema {
  const [start, { schema }] = [cursor.at, lastSchema];
  if (schema && bytes.toString("latin1", start, start + schema.length) === schema) cursor.at += schema.length;
  else {
    const all: Struct[] = [];
    for (let left = cursor.items(); left > 0; left--) all.push(cursor.struct());
    const elements = all.map((one) => element.parse(one)).slice(1);
    lastSchema = { schema: bytes.toString("latin1", start, cursor.at), elements };
  }
  return lastSchema;
}

/** How long the footer is, from a file's last 8 bytes. */
function footerLength(tail: Uint8Array): number {
  if (!magic.equals(tail.subarray(-4))) throw new RangeError("It is not a Parquet file.");
  return viewOf(tail).getUint32(tail.length - 8, true);
}

/** `tail` is a file, or enough of its end. It throws if that is no footer. */
export function readFooter(tail: Uint8Array): Footer {
  const cursor = new Cursor(tail, tail.length - 8 - footerLength(tail));
  const footer: Footer = {
    schema: "",
    elements: [],
    rows: -1,
    chunks: [],
    keys: [],
    metadata: new Map(),
    createdBy: "",
  };
  let hasGroups = false;
  for (let field = cursor.field(0); field !== 0; field = cursor.field(field)) {
    hasGroups ||= field === 4;
    if (field === 2) Object.assign(footer, readSchema(cursor, bufferOf(tail)));
    else if (field === 3) footer.rows = cursor.count();
    else if (field === 4) for (let left = cursor.items(); left > 0; left--) readRowGroup(cursor, footer.chunks);
    else if (field === 5) for (let left = cursor.items(); left > 0; left--) readKeyValue(cursor, footer);
    else if (field === 6) footer.createdBy = bufferOf(cursor.binary()).toString();
    else cursor.skip();
  }
  if (!footer.schema || !hasGroups || !Number.isSafeInteger(footer.rows) || footer.rows < 0) throw missing("a part");
  return footer;
}

/** `undefined` for a file that is not Parquet, or cannot be read. `bytes` is all of it, if the caller has that. */
export function footerOf({ file, size, bytes }: { file: string; size?: number; bytes?: Buffer }): Footer | undefined {
  try {
    return readFooter(bytes ?? tailOf(file, size));
  } catch {
    return undefined;
  }
}

/** It blocks, being far cheaper than four trips to the thread pool. */
function tailOf(file: string, knownSize?: number): Buffer {
  const descriptor = fs.openSync(file, "r");
  try {
    const size = knownSize ?? fs.fstatSync(descriptor).size;
    const last = (length: number): Buffer => {
      const bytes = Buffer.allocUnsafe(Math.min(size, length));
      return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, bytes.length, size - bytes.length));
    };
    const tail = last(usualTailBytes);
    const length = footerLength(tail);
    if (length > maxFooterBytes) throw new RangeError("Its footer is too long.");
    return length + 8 <= tail.length ? tail : last(length + 8);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** How many of a timestamp's units make a millisecond, by its logical type or else its older converted type. */
export function unitsPerMs({ logical, converted }: Footer["elements"][number]): bigint | undefined {
  const [unit] = Object.keys((logical?.[8] as Struct | undefined)?.[2] ?? {});
  return [1n, 1000n, 1_000_000n][unit ? Number(unit) - 1 : (converted ?? 0) - 9];
}

/** The range of the column `time`, if it holds timestamps and the statistics cover all of them. */
export function timeRangeOf({ elements, chunks }: Footer): OutputFile["time"] {
  let [leaves, leaf, nested] = [0, -1, 0];
  let unit: bigint | undefined;
  for (const one of elements) {
    const isLeaf = one.physical !== undefined && !one.children;
    if (isLeaf && nested === 0 && leaf < 0 && one.name.toLowerCase() === "time")
      [leaf, unit] = [leaves, unitsPerMs(one)];
    nested = Math.max(0, nested - 1) + (one.children ?? 0);
    if (isLeaf) leaves++;
  }
  if (!unit) return undefined;
  const range = { min: Number.POSITIVE_INFINITY, max: Number.NEGATIVE_INFINITY };
  for (const { min, max, values, nulls = 0 } of chunks.filter((_, at) => at % leaves === leaf)) {
    if (values === nulls) continue;
    if (min?.length !== 8 || max?.length !== 8) return undefined;
    range.min = Math.min(range.min, Number(floorDivide(viewOf(min).getBigInt64(0, true), unit)));
    range.max = Math.max(range.max, Number(-floorDivide(-viewOf(max).getBigInt64(0, true), unit)));
  }
  return Number.isSafeInteger(range.min) && Number.isSafeInteger(range.max) ? range : undefined;
}
