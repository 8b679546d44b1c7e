// SQLite's addon is the one native part that is tied to a release of Node, so it is compiled for any other than ours.
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { run } from "./target.mjs";

const library = "node_modules/better-sqlite3";
const result = "build/Release/better_sqlite3.node";
export const sqliteAddon = `${library}/${result}`;

function compile({ cpu, node }, compilers, to) {
  console.error(`Compiling SQLite for Node ${node.version} on ${cpu}. This takes some minutes, once.`);
  fs.mkdirSync(path.dirname(to), { recursive: true });
  const work = fs.mkdtempSync(`${to}.`);
  try {
    fs.cpSync(library, work, { recursive: true, filter: (file) => file !== `${library}/build` });
    // In the environment, since node-gyp lets npm's own settings win over its flags.
    const env = { ...process.env, ...compilers, npm_config_nodedir: node.prefix, npm_config_arch: cpu };
    run("npm", ["run", "build-release"], { from: "npm", cwd: work, env });
    fs.renameSync(path.join(work, result), to);
  } finally {
    fs.rmSync(work, { recursive: true, force: true });
  }
}

/** The path of an addon that the target's Node can load. */
export function sqliteFor(target) {
  if (target.node.program === process.execPath) return sqliteAddon;
  const { gnu, node } = target;
  const compilers = { CC: `${gnu}-gcc`, CXX: `${gnu}-g++`, LINK: `${gnu}-g++`, AR: `${gnu}-ar` };
  const key = createHash("sha256")
    .update(run(compilers.CXX, ["--version"], { from: `g++-${gnu.replace("_", "-")}` }))
    .update(`${process.env.CFLAGS} ${process.env.CXXFLAGS}`)
    .update(fs.readFileSync(`${library}/package.json`))
    .update(fs.readFileSync(path.join(node.prefix, "include/node/config.gypi")))
    .digest("hex");
  const cached = path.join(os.homedir(), ".cache/hubward/sqlite", `${node.version}-${gnu}-${key.slice(0, 16)}.node`);
  if (!fs.existsSync(cached)) compile(target, compilers, cached);
  return cached;
}
