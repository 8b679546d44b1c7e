import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";

const patches = fs.readdirSync(import.meta.dirname).filter((name) => name.endsWith(".patch"));

test.skipIf(spawnSync("git", ["--version"]).error)("every seeded defect still applies to the source", () => {
  const stale = patches.filter(
    (name) => spawnSync("git", ["apply", "--check", `testbed/defects/${name}`]).status !== 0,
  );
  expect([patches.length >= 10, stale]).toEqual([true, []]);
});
