import { z } from "zod";
import { keyText, mac } from "../crypto.js";
import { epochId, wallTime } from "../ledger.js";
import { hubId, sha256Hex, spokeId } from "../names.js";
import { greeting } from "../notices.js";
import type { Slice } from "../pack.js";
import { SignedDocument } from "../signed.js";
import { bundleId, bundleLimits } from "./layout.js";

const count = z.int().min(0);

/** A file as it lies on the drive: in a sealed bundle, the size and hash are the ciphertext's. */
export const bundleFile = z.object({
  name: z.string().regex(/^(pack-\d{4,5}\.(tar|sealed)|entries\.(jsonl|sealed))$/, "is no name of a bundle's file"),
  size: count,
  sha256: sha256Hex,
  iv: z
    .string()
    .regex(/^[0-9a-f]{32}$/)
    .optional(),
});
export type BundleFile = z.infer<typeof bundleFile>;

const manifest = z.object({
  version: z.literal(1, "must be 1; a later version needs a later Hubward"),
  bundle_id: bundleId,
  spoke_id: spokeId,
  hub_id: hubId,
  created_at: wallTime,
  /** The spoke's public key, which signs this manifest and the ledger. */
  key: keyText,
  /** Lets the hub bind `key` to a spoke that it has never heard from. */
  mac: sha256Hex,
  epoch: epochId,
  /** The spoke's last ledger entry. */
  head: count,
  /** How many artifacts it carries, whole or in part, and how many of their bytes. */
  artifacts: count,
  bytes: count,
  entries: bundleFile,
  packs: z.array(bundleFile).max(bundleLimits.packs),
  ...greeting.shape,
});
export type Manifest = z.infer<typeof manifest>;

export const signedManifest = new SignedDocument("hubward-bundle", manifest);

export function keyMac(secret: string, of: Pick<Manifest, "bundle_id" | "spoke_id" | "hub_id" | "key">): string {
  return mac(secret, "hubward-bundle-key", of.bundle_id, of.spoke_id, of.hub_id, of.key);
}

/** What `sha256sum -c` reads. */
export function sumsOf({ entries, packs }: Pick<Manifest, "entries" | "packs">): string {
  return [entries, ...packs].map(({ name, sha256 }) => `${sha256}  ${name}\n`).join("");
}

/** One line of the readable list. The hub writes the same lines from the packs, so the list cannot mislead. */
export function entryLine(
  pack: string,
  artifact: { path: string; sha256: string; size: number },
  slice: Slice,
): string {
  const { path, sha256, size } = artifact;
  const part = slice.length < size && { offset: slice.offset, length: slice.length };
  return `${JSON.stringify({ path, sha256, size_bytes: size, pack, seq: slice.seq, ...part })}\n`;
}
