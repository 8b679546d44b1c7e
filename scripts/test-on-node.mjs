// `npm run test:node -- 24 [FILE...]`: runs `npm test` on another release of Node, from conda-forge, in a copy of the
// checkout that has SQLite compiled for it.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { sqliteAddon, sqliteFor } from "../packaging/sqlite.mjs";
import { targetOf } from "../packaging/target.mjs";

const [release, ...forVitest] = process.argv.slice(2);
if (!/^\d+(\.\d+)*$/.test(release ?? "")) {
  console.error("Usage: npm run test:node -- RELEASE [ARGUMENTS OF VITEST], such as `npm run test:node -- 24`.");
  process.exit(1);
}

const { findProgram } = await import("../dist/testbed/services/programs.js");
const node = findProgram({ name: "node", conda: `nodejs=${release}`, onlyOwn: true });
const addon = sqliteFor(targetOf(process.arch, path.dirname(path.dirname(node))));

const work = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-node-"));
try {
  // One test runs as another user.
  fs.chmodSync(work, 0o755);
  const copy = path.join(work, "hubward");
  execFileSync("cp", ["-a", ".", copy]);
  fs.copyFileSync(addon, path.join(copy, sqliteAddon));
  fs.symlinkSync(path.resolve("../shared"), path.join(work, "shared"));
  const env = { ...process.env, PATH: `${path.dirname(node)}${path.delimiter}${process.env.PATH}` };
  execFileSync(node, ["--version"], { stdio: "inherit" });
  const args = ["node_modules/vitest/vitest.mjs", "run", ...forVitest];
  process.exitCode = spawnSync(node, args, { cwd: copy, env, stdio: "inherit" }).status ?? 1;
} finally {
  fs.rmSync(work, { recursive: true, force: true });
}
