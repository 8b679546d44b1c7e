import { z } from "zod";
import { Fault } from "../fault.js";

/** The fixed names in a bundle's folder. The manifest's name tells the format. */
export const layouts = {
  plain: { manifest: "manifest.txt", entries: "entries.jsonl", ack: "ack.txt" },
  sealed: { manifest: "manifest.sealed", entries: "entries.sealed", ack: "ack.sealed" },
  arc: { manifest: "manifest.json", entries: "entries.jsonl", ack: "ack.json" },
} as const;
export type BundleFormat = keyof typeof layouts;
export const bundleFormats = Object.keys(layouts) as BundleFormat[];

/** Which format's manifest, list or ack is among a folder's names. */
export function formatHaving(kind: keyof typeof layouts.plain, names: string[]): BundleFormat | undefined {
  return bundleFormats.find((format) => names.includes(layouts[format][kind]));
}

export const sumsName = "SHA256SUMS";
/** Left by an unattended import that failed. It is unsigned, and only makes the spoke read its bundle again. */
export const refusalName = ".refused";

export const bundleLimits = { manifestBytes: 4 << 20, packs: 10_000 };

const alphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
export const bundleId = z.string().regex(/^[0-9A-HJKMNP-TV-Z]{26}$/, "must be 26 characters of Crockford's base 32");

/** Six bytes of time, so that a listing is in order when the clock is right, then ten random ones. */
export function newBundleId(now: number, random: Buffer): string {
  const bits = ((BigInt.asUintN(48, BigInt(now)) << 80n) | BigInt(`0x${random.toString("hex", 0, 10)}`)) << 2n;
  return [...bits.toString(32).padStart(26, "0")].map((digit) => alphabet[Number.parseInt(digit, 32)]).join("");
}

/** Only Arc's form names the spoke. */
export function folderName(id: string, arcSpoke?: string): string {
  return arcSpoke === undefined ? `bundle-${id}` : `bundle-${arcSpoke.replace(/[^\w.-]/g, "_")}-${id}`;
}

export function idInName(folder: string): string | undefined {
  return bundleId.safeParse(/^bundle-(?:.*-)?(\w{26})$/i.exec(folder)?.[1]?.toUpperCase()).data;
}

export function packName(number: number, format: BundleFormat): string {
  return `pack-${String(number).padStart(4, "0")}.${format === "sealed" ? "sealed" : "tar"}`;
}

const freshCopy = "Import a good copy, or run `hubward revert BUNDLE` on the spoke and export again.";

/** `file` is relative to the bundle's folder. */
export function badBundle(file: string, problem: string, remedy = freshCopy, code = "bad_bundle"): Fault {
  return new Fault("integrity", code, `${file}: ${problem}`, remedy, { details: { file } });
}
