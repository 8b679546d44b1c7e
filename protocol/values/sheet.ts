import { z } from "zod";
import { sha256 } from "../crypto.js";
import { parseJsonOr } from "../fault.js";
import { badRecipe } from "./coder.js";

export interface Field {
  name: string;
  /** One that `storageOf` knows. */
  type: string;
  /** What else is known of the column, such as its `unit`. */
  metadata?: Record<string, string>;
}

/** The values of one column. A row without a value takes no room. */
export interface Cells {
  count: number;
  /** The row of each value, ascending. Left out when every row has one. */
  rows?: Int32Array;
  /** Little-endian values of the storage's width, or text and bytes end to end. */
  values: Uint8Array;
  /** Where each text or binary value ends. */
  ends?: Int32Array;
}

/** The rows of one file, free of any library's layout. */
export interface Sheet {
  fields: Field[];
  length: number;
  columns: Cells[];
}

export type Storage = "int64" | "int128" | "double" | "bytes";
export const widths: Record<Storage, number> = { int64: 8, int128: 16, double: 8, bytes: 0 };

const storages: [Storage, RegExp][] = [
  ["int64", /^(null|boolean|integer|int(8|16|32)|uint(8|16|32|64)|date|(local_)?timestamp(_ms|_ns)?)$/],
  ["double", /^(double|float)$/],
  ["bytes", /^(text|binary)$/],
  ["int128", /^decimal\(([1-9]|[12]\d|3[0-8]),([12]?\d|3[0-8])\)$/],
];

export const storageOf = (type: string): Storage | undefined => storages.find(([, names]) => names.test(type))?.[0];
export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** One text or binary value. */
export const bytesAt = ({ values, ends }: Cells, index: number): Uint8Array =>
  values.subarray(ends?.[index - 1] ?? 0, ends?.[index]);

export function cellsOfBytes(parts: Uint8Array[]): Cells {
  let end = 0;
  const ends = Int32Array.from(parts, ({ length }) => {
    end += length;
    return end;
  });
  return { count: parts.length, values: Buffer.concat(parts), ends };
}

/** The different values of a column, in order of first appearance, and the index of each of its values among them. */
export function distinct(cells: Cells): { words: Uint8Array[]; indexes: Float64Array } {
  const { count, values, ends } = cells;
  const text = Buffer.from(values.buffer, values.byteOffset, values.length).toString("latin1");
  const [known, words, indexes] = [new Map<string, number>(), [] as Uint8Array[], new Float64Array(count)];
  for (let at = 0, start = 0; at < count; at++) {
    const end = ends ? (ends[at] as number) : start + values.length / count;
    const key = text.slice(start, end);
    let index = known.get(key);
    if (index === undefined) {
      index = words.push(values.subarray(start, end)) - 1;
      known.set(key, index);
    }
    indexes[at] = index;
    start = end;
  }
  return { words, indexes };
}

/** What rows take in memory, by which their limits are stated: 8 bytes a cell, and their text and bytes. */
export function weightOf({ length, columns }: Sheet): number {
  return columns.reduce((sum, { values, ends }) => sum + length * 8 + (ends ? values.length : 0), 0);
}

export const schemaLimits = { bytes: 1 << 20, fields: 16_384 };

const schema = z
  .array(
    z.tuple([
      z.string(),
      z.string().refine(storageOf, "is not a known type"),
      z.record(z.string(), z.string()).optional(),
    ]),
  )
  .min(1)
  .max(schemaLimits.fields);

export function encodeSchema(fields: Field[]): Buffer {
  return Buffer.from(
    JSON.stringify(fields.map(({ name, type, metadata }) => [name, type, ...(metadata ? [metadata] : [])])),
  );
}

export function decodeSchema(bytes: Uint8Array): Field[] {
  if (bytes.length > schemaLimits.bytes) throw badRecipe("its schema is too large");
  const fields = parseJsonOr(schema, Buffer.from(bytes).toString(), (problem) => badRecipe(`its schema: ${problem}`));
  return fields.map(([name, type, metadata]) => ({ name, type, ...(metadata && { metadata }) }));
}

/** Twelve hex digits that stand for a schema once the other side has it. */
export const schemaId = (bytes: Uint8Array): string => sha256(bytes).slice(0, 12);
