import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

// Usage: npm run defects [-- NAME...]. Each patch here breaks the product in one way, in a copy of the checkout.
// Its line `Caught by:` names the check that must then fail: `sim` with any flags, or a test file with any
// words of one test's title.

const folder = "testbed/defects";
const all = fs.readdirSync(folder).flatMap((file) => /^(.+)\.patch$/.exec(file)?.[1] ?? []);
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;

function failureOf(name: string, copy: string): string | undefined {
  const patch = path.resolve(folder, `${name}.patch`);
  const run = (program: string, ...args: string[]): string =>
    execFileSync(program, args, { cwd: copy, encoding: "utf8" });
  for (const part of [
    "api",
    "protocol",
    "src",
    "spoke",
    "hub",
    "testbed",
    "scripts",
    ...fs.readdirSync(".").filter((file) => /\.(json|ts)$/.test(file)),
  ]) {
    fs.cpSync(part, path.join(copy, part), { recursive: true });
  }
  fs.symlinkSync(path.resolve("node_modules"), path.join(copy, "node_modules"));
  run("git", "apply", patch);
  run(process.execPath, "scripts/build.mjs");
  const check = /^Caught by: (.+)$/m.exec(fs.readFileSync(patch, "utf8"))?.[1] ?? "";
  const [file = "", ...more] = check.split(" ");
  const args =
    file === "sim"
      ? ["dist/testbed/sim/main.js", "--bail", "--count", "1000", ...more]
      : ["node_modules/vitest/vitest.mjs", "run", "--bail=1", file, ...(more.length > 0 ? ["-t", more.join(" ")] : [])];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: copy,
    encoding: "utf8",
    env: { ...process.env, NO_COLOR: "1" },
  });
  return status === 0 ? undefined : /^seed \d+: .*|FAIL .* > .*/m.exec(stdout + stderr)?.[0];
}

for (const name of chosen) {
  const copy = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-defect-"));
  try {
    const failure = failureOf(name, copy);
    console.log(`${name}: ${failure ? `caught. ${failure.slice(0, 140)}` : "NOT CAUGHT"}`);
    if (!failure) process.exitCode = 1;
  } finally {
    fs.rmSync(copy, { recursive: true });
  }
}
