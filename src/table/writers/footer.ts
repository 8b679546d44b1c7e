// What both writers put in a footer, and how it is read without a Parquet library.
import { z } from "zod";
import { type Field, viewOf } from "../../../protocol/values/sheet.js";
import { Cursor } from "./thrift.js";

export const magic = Buffer.from("PAR1");
export const maxFooterBytes = 1 << 20;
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
const element = z
  .object({ 1: count.optional(), 4: text, 7: count.optional(), 8: count.optional(), 10: z.unknown().optional() })
  .transform((one) => ({ physical: one[1], name: one[4], scale: one[7], precision: one[8], logical: one[10] }));
const chunk = z
  .object({
    3: z.object({ 6: count, 9: count, 11: count.optional(), 16: z.object({ 1: count.optional() }).optional() }),
  })
  .transform(({ 3: one }) => ({ start: one[11] ?? one[9], unpackedBytes: one[6], textBytes: one[16]?.[1] ?? 0 }));
const footer = z
  .object({
    2: z.array(element),
    3: count,
    4: z.array(z.object({ 1: z.array(chunk) })),
    5: z.array(z.object({ 1: text, 2: text.optional() })).optional(),
    6: text,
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
export function footerLength(tail: Uint8Array): number | undefined {
  if (tail.length < 8 || !magic.equals(tail.subarray(-4))) return undefined;
  const length = viewOf(tail).getUint32(tail.length - 8, true);
  return length <= maxFooterBytes ? length : undefined;
}

/** `tail` is a file, or enough of its end. It throws if that is no footer. */
export function readFooter(tail: Uint8Array): Footer {
  return footer.parse(new Cursor(tail, tail.length - 8 - (footerLength(tail) ?? Number.NaN)).struct());
}
