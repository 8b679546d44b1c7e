import { z } from "zod";

export const mostSampleBytes = 4_000_000;
/** Room for the samples in Base64, and the text. */
export const mostPreviewBytes = 8 << 20;

/** A file that stands in for what one source would read. */
const sample = z.strictObject({ step: z.string().max(64), name: z.string().max(255), bytes: z.base64() });
export type Sample = z.infer<typeof sample>;

export const samples = z
  .array(sample)
  .max(20)
  .refine((all) => new Set(all.map(({ step }) => step)).size === all.length, "must have one sample for each step")
  .refine(
    (all) => all.reduce((sum, { bytes }) => sum + Buffer.byteLength(bytes, "base64"), 0) <= mostSampleBytes,
    "must be at most 4 MB in all",
  );

/** `ship` sends files as they are, so it has no rows to show. */
export const takesSample = ({ kind, from }: { kind: string; from: string[] }): boolean =>
  kind === "map" || (from.length === 0 && kind !== "ship");
