// Installs what is missing and compiles, so that each npm script works alone on a fresh clone.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";

const compiler = "node_modules/.bin/tsc";
// Standard output stays free for the command that follows, such as `npm pack --json`.
const run = (command, args) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });

// Two scripts that run side by side must not rebuild under each other.
if (process.env.ALREADY_BUILT && existsSync("dist")) process.exit();
if (!existsSync(compiler)) {
  // The flags undo what an outer `npm install --global --omit=…` passes down. `npm ci` runs this script again.
  run("npm", ["ci", "--global=false", "--include=dev", "--include=optional"]);
}
rmSync("dist", { recursive: true, force: true });
// `npm run typecheck` checks the types.
run(compiler, ["--noCheck"]);
run(compiler, ["--noCheck", "--project", "tsconfig.api.json"]);
await import("./bundle.mjs");
chmodSync("dist/src/main.js", 0o755);
