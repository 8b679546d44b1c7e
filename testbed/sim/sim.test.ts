import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const main = fileURLToPath(new URL("../../dist/testbed/sim/main.js", import.meta.url));

async function simulate(seed, count) {
  const args = ["--min-semi-space-size=32", main, "--digests", "--seed", seed, "--count", count].map(String);
  const { stdout } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  return stdout.trimEnd().split("\n");
}

// The suite's longest test. On a busy machine the usual limit would take it for a hang.
test("thirty seeds keep the promises, and each replays exactly by itself", { timeout: 600_000 }, async () => {
  const lines = await simulate(1, 30);
  expect(lines.slice(0, -1).filter((line) => !line.includes("digest"))).toEqual([]);
  expect(JSON.parse(lines.at(-1))).toMatchObject({ seeds: 30, failed: [] });
  for (const seed of [17, 25]) expect((await simulate(seed, 1))[0]).toBe(lines[seed - 1]);
});
