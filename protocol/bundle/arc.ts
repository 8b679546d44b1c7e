import { z } from "zod";
import { ackMac, bundleMac, entriesDigest, pathsDigest } from "../arc.js";
import { sameMac, sha256 } from "../crypto.js";
import { parseJsonOr } from "../fault.js";
import { arcPath, hubId, sha256Hex, spokeId } from "../names.js";
import { badBundle, bundleId, layouts } from "./layout.js";

export const arcLimits = { entries: 10_000, manifestBytes: 64 << 10, entriesBytes: 16 << 20, ackBytes: 8 << 20 };
export const arcDataFolder = "data";

const names = layouts.arc;
const seconds = z.int().min(-8.64e12).max(8.64e12);
const address = z.object({ bundle_id: bundleId, spoke_id: spokeId, hub_id: hubId });
type Address = z.infer<typeof address>;

const arcEntry = z.object({ path: arcPath, sha256: sha256Hex, size_bytes: z.int().min(0) });
export type ArcEntry = z.infer<typeof arcEntry>;

const arcManifest = address.extend({
  version: z.literal(1),
  created_at: seconds,
  entry_count: z.int().min(1).max(arcLimits.entries),
  total_bytes: z.int().min(0),
  entries_sha256: sha256Hex,
  entries_digest: sha256Hex,
  mac: sha256Hex,
});
export type ArcManifest = z.infer<typeof arcManifest>;

const arcAck = address.extend({
  version: z.literal(1),
  imported_at: seconds,
  paths: z.array(arcPath).nullable(),
  /** Outside the MAC. */
  conflicts: z.array(z.object({ Path: z.string(), TheirSHA256: sha256Hex })).nullish(),
  paths_digest: sha256Hex,
  mac: sha256Hex,
});
export type ArcAck = z.infer<typeof arcAck>;

const jsonFile = (value: object): Buffer => Buffer.from(`${JSON.stringify(value, null, 2)}\n`);

export function writeArcBundle(
  secret: string,
  to: Address,
  created_at: number,
  list: ArcEntry[],
): { entries: Buffer; manifest: Buffer } {
  const entries = Buffer.from(list.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
  const entries_digest = entriesDigest(list);
  const manifest: ArcManifest = {
    ...{ version: 1, ...to, created_at, entry_count: list.length },
    total_bytes: list.reduce((sum, { size_bytes }) => sum + size_bytes, 0),
    ...{ entries_sha256: sha256(entries), entries_digest, mac: bundleMac(secret, to, created_at, entries_digest) },
  };
  return { entries, manifest: jsonFile(manifest) };
}

/** Unverified until `isArcManifestOf` says so. */
export function peekArcManifest(bytes: Buffer): ArcManifest {
  return parseJsonOr(arcManifest, bytes.toString(), (problem) => badBundle(names.manifest, `${problem}.`));
}

export function isArcManifestOf(secret: string, manifest: ArcManifest): boolean {
  return sameMac(manifest.mac, bundleMac(secret, manifest, manifest.created_at, manifest.entries_digest));
}

/** The entries that a verified manifest vouches for. */
export function readArcEntries(manifest: ArcManifest, bytes: Buffer): ArcEntry[] {
  const refuse = (problem: string): ReturnType<typeof badBundle> => badBundle(names.entries, `${problem}.`);
  if (sha256(bytes) !== manifest.entries_sha256) throw refuse(`its SHA-256 is not the one in ${names.manifest}`);
  const entries: ArcEntry[] = [];
  for (const [line] of bytes.toString().matchAll(/\S[^\n]*/g)) {
    if (entries.push(parseJsonOr(arcEntry, line, refuse)) > manifest.entry_count) break;
  }
  if (entries.length !== manifest.entry_count) throw refuse(`it does not have the entry_count of ${names.manifest}`);
  if (new Set(entries.map(({ path }) => path)).size < entries.length) throw refuse("a path is listed twice");
  if (entriesDigest(entries) !== manifest.entries_digest) throw refuse("its entries are not those that were signed");
  return entries;
}

export function writeArcAck(
  secret: string,
  { bundle_id, spoke_id, hub_id }: Address,
  imported_at: number,
  paths: string[],
  conflicts: { path: string; their_sha256: string }[],
): Buffer {
  const to = { bundle_id, spoke_id, hub_id };
  const paths_digest = pathsDigest(paths);
  const ack: ArcAck = {
    ...{ version: 1, ...to, imported_at, paths: paths.length > 0 ? paths : null },
    conflicts:
      conflicts.length > 0 ? conflicts.map((one) => ({ Path: one.path, TheirSHA256: one.their_sha256 })) : undefined,
    ...{ paths_digest, mac: ackMac(secret, to, imported_at, paths_digest) },
  };
  return jsonFile(ack);
}

/** Unverified until `isArcAckOf` says so. */
export function peekArcAck(bytes: Buffer): ArcAck {
  return parseJsonOr(arcAck, bytes.toString(), (problem) => badBundle(names.ack, `${problem}.`));
}

export function isArcAckOf(secret: string, ack: ArcAck): boolean {
  const paths = ack.paths ?? [];
  const isListed = new Set(paths).size === paths.length && pathsDigest(paths) === ack.paths_digest;
  return isListed && sameMac(ack.mac, ackMac(secret, ack, ack.imported_at, ack.paths_digest));
}
