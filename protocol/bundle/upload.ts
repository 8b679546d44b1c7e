import { z } from "zod";
import { sha256Hex } from "../names.js";
import { isOrderFileName } from "../order-files.js";
import { bundleFormats, bundleId } from "./layout.js";

export const uploadRoute = "/api/v1/bundle-uploads";
export const maxOfferBytes = 40 << 20;

const byteCount = z.int().min(0);

/** Opens an upload, or takes it up again. The hub checks who signed the bundle before it accepts any other byte. */
export const uploadOffer = z.object({
  format: z.enum(bundleFormats),
  files: z.array(z.object({ name: z.string().max(2048), size: byteCount })).max(20_000),
  /** In base64, by name: the manifest, and for Arc's form its entries too. */
  heads: z.record(z.string(), z.string()),
});
export type UploadOffer = z.infer<typeof uploadOffer>;

export const uploadState = z.object({
  upload: sha256Hex,
  /** The files that the hub lacks, each with how many of its first bytes it has. */
  wanted: z.array(z.object({ name: z.string(), have: byteCount })),
});
export type UploadState = z.infer<typeof uploadState>;

export const uploadProgress = z.object({ have: byteCount });

/** It names no spoke and no path, since a courier must learn nothing of a sealed bundle. */
export const uploadAnswer = z.object({
  bundle_id: bundleId,
  outcome: z.enum(["imported", "already_imported", "forked"]),
  /** In base64. */
  ack: z.string(),
  /** The files of the spoke's orders, which go beside the ack. */
  enclosures: z.array(z.object({ name: z.string().refine(isOrderFileName), size: byteCount })).optional(),
});
export type UploadAnswer = z.infer<typeof uploadAnswer>;

/** Part of an enclosure, in base64. */
export const enclosureSlice = z.object({ bytes: z.base64() });
