import { z } from "zod";
import { keyText } from "../crypto.js";
import { Fault } from "../fault.js";
import { type Release, signedRelease } from "./release.js";

/** Where a device pins release keys, one to a line, below its root. */
export const pinnedKeysPath = "etc/hubward/release-keys";

/** It tells a release key from any other, and from its own secret. */
const prefix = "hubward-release:";
export const releaseKeyText = (publicKey: string): string => prefix + publicKey;
export const releaseSecret = z.object({ release_secret: keyText });

/** Whatever follows a key on its line is a note. */
export function keysIn(text: string): string[] {
  const words = text.split("\n").map((line) => line.trim().split(/\s/)[0] ?? "");
  return words.flatMap((word) => (word.startsWith(prefix) && keyText.safeParse(word.slice(prefix.length)).data) || []);
}

/** What one of these keys has signed. */
export function verifyRelease(keys: string[], signed: string): Release {
  const bytes = Buffer.from(signed);
  const name = "The package's signature";
  const key = keys.find((one) => signedRelease.isSignedBy(one, bytes, name));
  if (key) return signedRelease.read(key, bytes, name);
  const message =
    keys.length === 0
      ? `The device pins no release key in /${pinnedKeysPath}.`
      : "The package is not signed by a release key that the device pins.";
  throw new Fault("forbidden", "untrusted_release", message, "Sign it with a key that the device pins.");
}
