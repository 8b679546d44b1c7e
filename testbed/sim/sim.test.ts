import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const main = fileURLToPath(new URL("../../dist/testbed/sim/main.js", import.meta.url));

async function simulate(seed, count, step = 1) {
  const args = ["--min-semi-space-size=32", main, "--digests", "--seed", seed, "--count", count, `--step=${step}`].map(
    String,
  );
  const { stdout } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  return stdout.trimEnd().split("\n");
}

// On a busy machine the usual limit would take it for a hang. Seed 5 has a rollup, and seed 10 a relay.
test("ten seeds keep the promises, and replay exactly in another order", { timeout: 600_000 }, async () => {
  const lines = await simulate(1, 10);
  expect(lines.slice(0, -1).filter((line) => !line.includes("digest"))).toEqual([]);
  expect(JSON.parse(lines.at(-1))).toMatchObject({ seeds: 10, failed: [] });
  expect((await simulate(10, 2, -5)).slice(0, 2)).toEqual([lines[9], lines[4]]);
});
