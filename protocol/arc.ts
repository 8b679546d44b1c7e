import { z } from "zod";
import { type Field, lengthPrefixed, mac, sha256 } from "./crypto.js";
import { arcPath, sha256Hex } from "./names.js";
import type { Stamp } from "./request.js";

export const reconcileRoute = "/api/v1/sync/reconcile";
export const fileRoute = "/api/v1/sync/file";
export const maxReconcileEntries = 10_000;

export const fileHeaders = {
  path: "x-arc-sync-path",
  sha256: "x-arc-sync-sha256",
  size: "x-arc-sync-size",
  offset: "x-arc-sync-offset",
} as const;

export function fileMac(secret: string, { nonce, spoke, hub, timestamp }: Stamp, path: string, hash: string): string {
  return mac(secret, "sync-file", nonce, spoke, hub, path, hash, timestamp);
}

export function reconcileMac(secret: string, { nonce, spoke, hub, timestamp }: Stamp, body: Uint8Array): string {
  return mac(secret, "sync-reconcile", nonce, spoke, hub, sha256(body), timestamp);
}

interface BundleName {
  bundle_id: string;
  spoke_id: string;
  hub_id: string;
}

export function bundleMac(secret: string, name: BundleName, createdAt: number, digest: string): string {
  return mac(secret, "sync-bundle", name.bundle_id, name.spoke_id, name.hub_id, createdAt, digest);
}

export function ackMac(secret: string, name: BundleName, importedAt: number, digest: string): string {
  return mac(secret, "sync-ack", name.bundle_id, name.spoke_id, name.hub_id, importedAt, digest);
}

// Arc orders paths by their UTF-8 bytes, which JavaScript's own comparison does not.
function digestInPathOrder(rows: [path: string, ...rest: Field[]][]): string {
  const keyed = rows.map((row) => ({ key: Buffer.from(row[0]), text: lengthPrefixed(...row) }));
  keyed.sort((a, b) => Buffer.compare(a.key, b.key));
  return sha256(keyed.map(({ text }) => text).join(""));
}

export function entriesDigest(entries: { path: string; sha256: string; size_bytes: number }[]): string {
  return digestInPathOrder(entries.map((entry) => [entry.path, entry.sha256, entry.size_bytes]));
}

export function pathsDigest(paths: string[]): string {
  return digestInPathOrder(paths.map((path) => [path]));
}

export const reconcileRequest = z.object({ entries: z.array(z.object({ path: arcPath, sha256: sha256Hex })) });

export const reconcileReply = z.object({
  missing: z.array(z.string()),
  present: z.array(z.string()),
  conflicts: z.array(z.object({ Path: z.string(), TheirSHA256: z.string() })),
});
export type ReconcileReply = z.infer<typeof reconcileReply>;

export const fileReply = z.object({
  outcome: z.enum(["committed", "already_present", "partial", "conflict", "checksum_mismatch"]).optional(),
  bytes_accepted: z.int().min(0).optional(),
  their_sha256: z.string().optional(),
  reason: z.string().optional(),
  error: z.string().optional(),
});
