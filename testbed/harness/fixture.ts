import { createCipheriv } from "node:crypto";
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { commandJson } from "./commands.js";
import { Site } from "./site.js";

/** Public test data beside the checkout. Tests that read it are skipped where it is absent, but in CI they fail. */
export const shared = fileURLToPath(new URL("../../../shared", import.meta.url));
export const hasShared = fs.existsSync(shared) || process.env.CI === "true";

/** A site that is closed when the running test ends. */
export function testSite(): Site {
  const site = new Site(commandJson);
  onTestFinished(() => site.close());
  return site;
}

/** The same bytes for the same seed, which do not compress. */
export function noise(length: number, seed = 0): Buffer {
  const key = Buffer.alloc(16);
  key.writeUInt32BE(seed);
  return createCipheriv("aes-128-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}
