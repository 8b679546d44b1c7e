import { z } from "zod";
import { sha256Hex } from "../names.js";
import { SignedDocument } from "../signed.js";

export const releaseLimits = { packageBytes: 1 << 30, signatureBytes: 4096, differsBytes: 1000 };

/** Which package this is, in dpkg's words. */
export const packageId = z.object({
  name: z.string().regex(/^[a-z\d][a-z\d.+-]{1,63}$/, "must be a package's name"),
  version: z.string().regex(/^\d[\w.+~:-]{0,63}$/, "must be a package's version"),
  arch: z.string().regex(/^[a-z\d_-]{1,32}$/, "must be an architecture"),
});
export type PackageId = z.infer<typeof packageId>;

/** What a spoke has installed, so that its hub can send only what differs. */
export const installedPackage = packageId.extend({
  /** The tag of its list of files, since two builds may have one version. */
  listing: z.string().max(16),
  /** The starts of the paths that are not as the package had them. An empty one stands for all. */
  differs: z.array(z.string().max(releaseLimits.differsBytes)).max(releaseLimits.differsBytes).optional(),
});
export type InstalledPackage = z.infer<typeof installedPackage>;

/** What a release key vouches for. The hash is of the plain package, which a device can rebuild byte for byte. */
export const release = packageId.extend({ sha256: sha256Hex, size: z.int().min(1).max(releaseLimits.packageBytes) });
export type Release = z.infer<typeof release>;
export const signedRelease = new SignedDocument("hubward-release", release);

/** The text of an `upgrade`. Its one file is the delta. */
export const upgradeOrder = z.object({ release: z.string().max(releaseLimits.signatureBytes) });
export const deltaName = "delta";

export const describePackage = ({ name, version, arch }: PackageId): string => `${name} ${version} for ${arch}`;

/** A tilde sorts before the end, then come letters, and then the rest. */
function weightOf(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === "~") return -1;
  return character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 256);
}

function compareParts(one: string, other: string): number {
  const [ours = [], theirs = []] = [one, other].map((text) => [...text.matchAll(/(\D*)(\d*)/g)]);
  for (let at = 0; at < Math.max(ours.length, theirs.length); at++) {
    const [[, word = "", digits = ""] = [], [, otherWord = "", otherDigits = ""] = []] = [ours[at], theirs[at]];
    for (let place = 0; place < Math.max(word.length, otherWord.length); place++) {
      const gap = weightOf(word[place]) - weightOf(otherWord[place]);
      if (gap !== 0) return gap;
    }
    if (BigInt(digits) !== BigInt(otherDigits)) return Number(BigInt(digits) - BigInt(otherDigits));
  }
  return 0;
}

/** Below 0 if `one` is the earlier, by dpkg's rules for `[epoch:]version[-revision]`. */
export function compareVersions(one: string, other: string): number {
  const [ours, theirs] = [one, other].map((text) => /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/.exec(text));
  return [1, 2, 3].map((part) => compareParts(ours?.[part] ?? "", theirs?.[part] ?? "")).find(Boolean) ?? 0;
}

export const isSamePackage = (one: PackageId, other: PackageId): boolean =>
  describePackage(one) === describePackage(other);

/** Why a device that has `installed` must not take `offered`. */
export function misfit(offered: PackageId, installed: PackageId): string | undefined {
  if (offered.name !== installed.name || offered.arch !== installed.arch) {
    return `The package is ${describePackage(offered)}, and the device has ${describePackage(installed)}.`;
  }
  const order = compareVersions(offered.version, installed.version);
  if (order > 0) return undefined;
  if (order === 0) return `The device has ${installed.version} already.`;
  return `${offered.version} is lower than ${installed.version}, which the device has.`;
}
