// The machine that a package is for, and the Node that goes into it.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

/** By Debian's name. `cpu` is Node's, `gnu` the compiler's, and `machine` the number in an ELF header. */
const architectures = {
  amd64: { cpu: "x64", rpm: "x86_64", gnu: "x86_64-linux-gnu", machine: 62 },
  arm64: { cpu: "arm64", rpm: "aarch64", gnu: "aarch64-linux-gnu", machine: 183 },
  armhf: { cpu: "arm", rpm: "armv7hl", gnu: "arm-linux-gnueabihf", machine: 40 },
};

/** Runs a program that Debian's package `from` brings, and gives what it printed. */
export function run(command, args, { from, ...options }) {
  try {
    return execFileSync(command, args, { encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26, ...options }).trim();
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    throw new Error(`${command} is missing. On Debian or Ubuntu, run \`apt install ${from}\`.`);
  }
}

/** Whether a file is a Linux program or library for the target's processor. */
export function runsOn(target, file) {
  const header = Buffer.alloc(20);
  const descriptor = fs.openSync(file, "r");
  fs.readSync(descriptor, header);
  fs.closeSync(descriptor);
  return header.toString("latin1", 0, 4) === "\x7fELF" && header.readUInt16LE(18) === target.machine;
}

function nodeIn(prefix) {
  const [program, header] = ["bin/node", "include/node/node_version.h"].map((name) => path.resolve(prefix, name));
  if (program === process.execPath) return { prefix, program, version: process.versions.node };
  for (const file of [program, header]) {
    if (!fs.existsSync(file)) throw new Error(`${file} is missing. Point --node at an unpacked Node for Linux.`);
  }
  const text = fs.readFileSync(header, "utf8");
  const numbers = ["MAJOR", "MINOR", "PATCH"].map((part) => new RegExp(`NODE_${part}_VERSION (\\d+)`).exec(text)[1]);
  return { prefix: path.resolve(prefix), program, version: numbers.join(".") };
}

/** With no arguments, it is this machine and the Node that runs this script. */
export function targetOf(arch = process.arch, prefix = path.dirname(path.dirname(process.execPath))) {
  const known = Object.entries(architectures).find(([name, { cpu, rpm }]) => [name, cpu, rpm].includes(arch));
  if (!known) throw new Error(`--arch must be one of ${Object.keys(architectures).join(", ")}.`);
  const target = { name: known[0], ...known[1], node: nodeIn(prefix) };
  if (!runsOn(target, target.node.program)) {
    throw new Error(`${target.node.program} is not for ${target.name}. Unpack a Node that is, and add --node DIR.`);
  }
  const least = JSON.parse(fs.readFileSync("package.json", "utf8")).engines.node.replace(">=", "");
  if (target.node.version.localeCompare(least, "en", { numeric: true }) < 0) {
    throw new Error(`${target.node.program} is Node ${target.node.version}, and Hubward needs ${least} or later.`);
  }
  return target;
}
