// What both writers put in a footer, and how it is read without a Parquet library.
import fs from "node:fs/promises";
import { z } from "zod";
import { type Field, viewOf } from "../../../protocol/values/sheet.js";
import type { OutputFile } from "../../platform/module.js";
import { floorDivide } from "../types.js";
import { Cursor, type Struct } from "./thrift.js";

export const magic = Buffer.from("PAR1");
/** The daemon reads no longer footer than this from a file that may be anyone's. */
const maxFooterBytes = 1 << 20;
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
const bound = z.instanceof(Uint8Array).optional();
const element = z
  .object({ 1: some, 4: text, 6: some, 7: some, 8: some, 10: z.custom<Struct>().optional() })
  .transform((one) => ({
    physical: one[1],
    name: one[4],
    converted: one[6],
    scale: one[7],
    precision: one[8],
    logical: one[10],
  }));
const statistics = z.object({ 3: some, 5: bound, 6: bound }).optional();
const chunk = z
  .object({
    3: z.object({
      3: z.array(text),
      5: count,
      6: count,
      9: count,
      11: some,
      12: statistics,
      16: z.object({ 1: some }).optional(),
    }),
  })
  .transform(({ 3: one }) => ({
    ...{ path: one[3], start: one[11] ?? one[9], unpackedBytes: one[6], textBytes: one[16]?.[1] ?? 0 },
    ...{ isEmpty: one[5] === (one[12]?.[3] ?? 0), min: one[12]?.[6], max: one[12]?.[5] },
  }));
const footer = z
  .object({
    2: z.array(element),
    3: count,
    4: z.array(z.object({ 1: z.array(chunk) })),
    5: z.array(z.object({ 1: text, 2: text.optional() })).optional(),
    6: text.default(""),
  })
  .transform((one) => ({
    elements: one[2].slice(1),
    rows: one[3],
    chunks: one[4].flatMap((group) => group[1]),
    metadata: new Map(columnMetadata.parse(JSON.parse(one[5]?.find((pair) => pair[1] === metadataKey)?.[2] ?? "[]"))),
    createdBy: one[6],
  }));
export type Footer = z.infer<typeof footer>;

/** How long the footer is, from a file's last 8 bytes. */
function footerLength(tail: Uint8Array): number {
  if (!magic.equals(tail.subarray(-4))) throw new RangeError("It is not a Parquet file.");
  return viewOf(tail).getUint32(tail.length - 8, true);
}

/** `tail` is a file, or enough of its end. It throws if that is no footer. */
export function readFooter(tail: Uint8Array): Footer {
  return footer.parse(new Cursor(tail, tail.length - 8 - footerLength(tail)).struct());
}

/** `undefined` for a file that is not Parquet, or cannot be read. */
export async function footerOf({ file, size }: { file: string; size: number }): Promise<Footer | undefined> {
  let handle: fs.FileHandle | undefined;
  try {
    const opened = await fs.open(file);
    handle = opened;
    const tail = async (length: number): Promise<Buffer> =>
      (await opened.read(Buffer.alloc(length), 0, length, Math.max(0, size - length))).buffer;
    const length = footerLength(await tail(8));
    return length <= maxFooterBytes ? readFooter(await tail(8 + length)) : undefined;
  } catch {
    return undefined;
  } finally {
    await handle?.close();
  }
}

/** How many of a timestamp's units make a millisecond, by its logical type or else its older converted type. */
function unitsPerMs({ logical, converted }: Footer["elements"][number]): bigint | undefined {
  const [unit] = Object.keys((logical?.[8] as Struct | undefined)?.[2] ?? {});
  return [1n, 1000n, 1_000_000n][unit ? Number(unit) - 1 : (converted ?? 0) - 9];
}

/** The range of the column `time`, if it holds timestamps and the statistics cover all of them. */
export function timeRangeOf({ elements, chunks }: Footer): OutputFile["time"] {
  const leaves = elements.filter(({ physical }) => physical !== undefined);
  const leaf = chunks.findIndex(({ path }) => path.length === 1 && path[0]?.toLowerCase() === "time");
  const unit = leaves[leaf] && unitsPerMs(leaves[leaf]);
  if (!unit) return undefined;
  const range = { min: Number.POSITIVE_INFINITY, max: Number.NEGATIVE_INFINITY };
  for (const { min, max, isEmpty } of chunks.filter((_, at) => at % leaves.length === leaf)) {
    if (isEmpty) continue;
    if (min?.length !== 8 || max?.length !== 8) return undefined;
    range.min = Math.min(range.min, Number(floorDivide(viewOf(min).getBigInt64(0, true), unit)));
    range.max = Math.max(range.max, Number(-floorDivide(-viewOf(max).getBigInt64(0, true), unit)));
  }
  return Number.isSafeInteger(range.min) && Number.isSafeInteger(range.max) ? range : undefined;
}
