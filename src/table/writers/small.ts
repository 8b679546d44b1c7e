// A Parquet writer for few rows, which needs neither Arrow nor wasm: one row group, one page for each column, and no
// compression, since zlib's output differs between versions. Frozen: see docs/values.md.
import { isDeepStrictEqual } from "node:util";
import { recipeLimits, writerIds } from "../../../protocol/values/recipe.js";
import { bytesAt, type Cells, cellsOfBytes, distinct, type Sheet, weightOf } from "../../../protocol/values/sheet.js";
import { decodeDeltas, decodeRun, encodeDeltas, encodeRun } from "./encodings.js";
import { type Footer, magic, metadataKey, metadataText, readFooter } from "./footer.js";
import type { FrozenWriter } from "./frozen-writer.js";
import { boundsOf, decodePlain, elementOf, encodePlain, physicals, plainElements } from "./small-types.js";
import { Cursor, encodeStruct, type Struct } from "./thrift.js";

export const smallCreatedBy = "hubward version 2 (build small)";
export const maxSmallWeight = recipeLimits[writerIds.small].weight;
/** More text than this is worth a writer that compresses. */
const maxTextBytes = 32 << 10;
const [plain, runLengths, deltas, dictionary] = [0, 3, 5, 8];
const [dataPage, dictionaryPage] = [0, 2];

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

function page(kind: number, header: Struct, ...parts: Uint8Array[]): Buffer {
  const size = parts.reduce((sum, { length }) => sum + length, 0);
  return Buffer.concat([encodeStruct({ 1: kind, 2: size, 3: size, [kind === dataPage ? 5 : 7]: header }), ...parts]);
}

interface Encoded {
  encoding: number;
  /** The dictionary's page, or no bytes. */
  before: Uint8Array;
  body: Uint8Array;
}

/** The shortest encoding, and of equals the first. */
function encode(physical: number, cells: Cells, { words, indexes }: ReturnType<typeof distinct>): Encoded {
  const before = new Uint8Array();
  const choices: Encoded[] = [{ encoding: plain, before, body: encodePlain(physical, cells) }];
  if (physical === physicals.int64 && cells.count > 0) {
    choices.push({ encoding: deltas, before, body: encodeDeltas(cells.values) });
  }
  if (physical !== physicals.boolean && words.length < cells.count) {
    const width = Math.max(1, 32 - Math.clz32(words.length - 1));
    choices.push({
      encoding: dictionary,
      before: page(dictionaryPage, { 1: words.length, 2: plain }, encodePlain(physical, cellsOfBytes(words))),
      body: Buffer.concat([Uint8Array.of(width), encodeRun(indexes, width)]),
    });
  }
  const sizeOf = ({ before, body }: Encoded): number => before.length + body.length;
  return choices.reduce((best, choice) => (sizeOf(choice) < sizeOf(best) ? choice : best));
}

function write(sheet: Sheet): Uint8Array | undefined {
  const { fields, length, columns } = sheet;
  const elements = fields.map(({ type }) => elementOf(type));
  if (elements.includes(undefined) || weightOf(sheet) > maxSmallWeight) return undefined;
  const [parts, chunks] = [[magic] as Uint8Array[], [] as Struct[]];
  let [offset, textBytes] = [magic.length, 0];
  for (const [index, cells] of columns.entries()) {
    const physical = elements[index]?.[1] as number;
    const different = distinct(cells);
    if (cells.ends) textBytes += different.words.reduce((sum, word) => sum + word.length, 0);
    if (textBytes > maxTextBytes) return undefined;
    const present = new Uint8Array(length).fill(cells.rows ? 0 : 1);
    for (const row of cells.rows ?? []) present[row] = 1;
    const levels = encodeRun(present, 1);
    const { encoding, before, body } = encode(physical, cells, different);
    const data = page(
      dataPage,
      { 1: length, 2: encoding, 3: runLengths, 4: runLengths },
      uint32(levels.length),
      levels,
      body,
    );
    const size = BigInt(before.length + data.length);
    const [least, most] = boundsOf(physical, different.words);
    const metadata: Struct = {
      1: physical,
      2: encoding === dictionary ? [plain, runLengths, encoding] : [runLengths, encoding],
      3: [fields[index]?.name as string],
      4: 0,
      5: BigInt(length),
      6: size,
      7: size,
      9: BigInt(offset + before.length),
      11: encoding === dictionary ? BigInt(offset) : undefined,
      12: { 3: BigInt(length - cells.count), 5: most, 6: least },
      16: cells.ends && { 1: BigInt(cells.values.length) },
    };
    chunks.push({ 2: 0n, 3: metadata });
    parts.push(before, data);
    offset += Number(size);
  }
  const metadata = metadataText(fields);
  const footer = encodeStruct({
    1: 1,
    2: [{ 4: "schema", 5: fields.length }, ...fields.map(({ name }, index) => ({ ...elements[index], 3: 1, 4: name }))],
    3: BigInt(length),
    4: [{ 1: chunks, 2: BigInt(offset - magic.length), 3: BigInt(length) }],
    5: metadata === undefined ? undefined : [{ 1: metadataKey, 2: metadata }],
    6: smallCreatedBy,
    7: fields.map(() => ({ 1: {} })),
  });
  return Buffer.concat([...parts, footer, uint32(footer.length), magic]);
}

function typeOf({ physical, logical, precision, scale }: Footer["elements"][number]): string | undefined {
  if (physical === physicals.fixed) return `decimal(${precision},${scale})`;
  const isIt = ([, element]: [string, Struct]): boolean =>
    element[1] === physical && isDeepStrictEqual(element[10], logical);
  return Object.entries(plainElements).find(isIt)?.[0];
}

function readColumn(cursor: Cursor, physical: number, length: number, mostBytes: number): Cells {
  let header = cursor.struct();
  let words: Cells | undefined;
  if (header[1] === dictionaryPage) {
    words = decodePlain(physical, cursor, Math.min(length, (header[7] as Struct)[1] as number));
    header = cursor.struct();
  }
  cursor.take(4);
  const present = decodeRun(cursor, 1, length);
  const filled = present.map((_, row) => row).filter((row) => present[row]);
  const [count, rows] = [filled.length, filled.length < length ? filled : undefined];
  if ((header[5] as Struct)[2] === deltas) return { count, rows, values: decodeDeltas(cursor, count) };
  if (!words) return { ...decodePlain(physical, cursor, count), rows };
  const { values, ends } = words;
  const width = values.length / words.count;
  const parts = Array.from(decodeRun(cursor, cursor.byte(), count), (index) =>
    ends ? bytesAt(words, index) : values.subarray(index * width, (index + 1) * width),
  );
  if (ends && parts.reduce((sum, part) => sum + part.length, 0) > mostBytes)
    throw new RangeError("It holds too much text.");
  return ends ? { ...cellsOfBytes(parts), rows } : { count, rows, values: Buffer.concat(parts) };
}

function read(bytes: Uint8Array): Sheet | undefined {
  const { elements, rows: length, chunks, metadata } = readFooter(bytes);
  const sheet: Sheet = { fields: [], length, columns: [] };
  let bytesLeft = maxSmallWeight - length * elements.length * 8;
  for (const [index, element] of elements.entries()) {
    const [{ name }, type] = [element, typeOf(element)];
    if (!type || bytesLeft < 0) return undefined;
    const cells = readColumn(new Cursor(bytes, chunks[index]?.start), element.physical as number, length, bytesLeft);
    if (cells.ends) bytesLeft -= cells.values.length;
    sheet.fields.push({ name, type, ...(metadata.has(name) && { metadata: metadata.get(name) }) });
    sheet.columns.push(cells);
  }
  return sheet;
}

export const smallWriter: FrozenWriter = { id: writerIds.small, write, read };
