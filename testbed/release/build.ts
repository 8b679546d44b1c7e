import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const release = { version: "0.1.0", commit: "abeb94aa9250a8c567d37a4a19ab1bcbc2fe81d6" };

// Tests load this file from its source, and `record.ts` from dist/.
export const checkout = fileURLToPath(new URL(import.meta.url.endsWith(".ts") ? "../.." : "../../..", import.meta.url));

/** Outside the checkout, so that the release cannot find today's node_modules. Its addon suits one ABI of Node. */
export const releaseFolder = path.join(
  process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"),
  "hubward",
  `release-${release.commit.slice(0, 12)}-abi${process.versions.modules}`,
);

/** Builds are named by their dist/ folder. */
export const builds = { released: path.join(releaseFolder, "dist"), current: path.join(checkout, "dist") };

function run(cwd: string, command: string, ...args: string[]): void {
  execFileSync(command, args, { cwd, stdio: ["ignore", 2, 2] });
}

/** Compiling SQLite takes minutes, so the checkout's addon serves while both use one version. */
function provideSqlite(folder: string): void {
  const inPackage = (root: string, file: string): string => path.join(root, "node_modules/better-sqlite3", file);
  const versionIn = (root: string): string =>
    JSON.parse(fs.readFileSync(inPackage(root, "package.json"), "utf8")).version;
  const addon = "build/Release/better_sqlite3.node";
  if (versionIn(folder) === versionIn(checkout)) fs.cpSync(inPackage(checkout, addon), inPackage(folder, addon));
  else run(folder, "npm", "rebuild", "better-sqlite3");
}

/** Builds the release from git history with its own lock file, unless that has been done. */
export default function buildRelease(): void {
  if (fs.existsSync(releaseFolder)) return;
  const { commit, version } = release;
  if (spawnSync("git", ["cat-file", "-e", commit], { cwd: checkout }).status !== 0) {
    throw new Error(
      `The release suite builds ${version} from commit ${commit}, which is not in this copy's history. Use a full clone, or run \`git fetch --unshallow\`.`,
    );
  }
  fs.mkdirSync(path.dirname(releaseFolder), { recursive: true });
  const folder = fs.mkdtempSync(`${releaseFolder}.part-`);
  try {
    run(checkout, "git", "archive", "--output", path.join(folder, "source.tar"), commit);
    run(folder, "tar", "-xf", "source.tar");
    run(folder, "npm", "ci", "--ignore-scripts", "--include=dev", "--include=optional", "--no-audit", "--no-fund");
    provideSqlite(folder);
    run(folder, process.execPath, "scripts/build.mjs");
    // Another checkout may have built it meanwhile.
    if (!fs.existsSync(releaseFolder)) fs.renameSync(folder, releaseFolder);
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}
