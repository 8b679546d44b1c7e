import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import Sqlite from "better-sqlite3";

export interface Program {
  name: string;
  /** The packages that have it. */
  debian?: string;
  conda?: string;
  /** More conda-forge packages for the same environment. */
  condaExtras?: string[];
  /** Passes over a program of this name on the machine, such as a Python that lacks the package. */
  onlyOwn?: boolean;
  /** Keeps it out of root's home, since a server that runs as another user cannot enter that. */
  forAnyUser?: boolean;
}

export const isRoot = process.getuid?.() === 0;

const ownFolders = (prefix?: string): string[] => (prefix ? [path.join(prefix, "bin"), path.join(prefix, "sbin")] : []);

function systemFolders(): string[] {
  // Debian keeps servers off a user's PATH, and each PostgreSQL in a folder of its own.
  const postgres = "/usr/lib/postgresql";
  const versions = fs.existsSync(postgres) ? fs.readdirSync(postgres).sort((a, b) => Number(b) - Number(a)) : [];
  return [
    ...versions.map((version) => path.join(postgres, version, "bin")),
    ...(process.env.PATH?.split(path.delimiter) ?? []),
    "/usr/sbin",
  ];
}

function lookFor(name: string, folders = systemFolders()): string | undefined {
  return folders.map((folder) => path.join(folder, name)).find((file) => fs.existsSync(file));
}

function run(command: string, args: string[], env?: NodeJS.ProcessEnv): void {
  console.error(`Running ${command} ${args.join(" ")}`);
  execFileSync(command, args, { stdio: "pipe", env: { ...process.env, ...env }, maxBuffer: 2 ** 26 });
}

/** Test files run side by side, and none may find a program that another has half installed. A kill frees the lock. */
function alone<T>(name: string, work: () => T): T {
  const folder = path.join(os.homedir(), ".cache", "hubward", "locks");
  fs.mkdirSync(folder, { recursive: true });
  const lock = new Sqlite(path.join(folder, encodeURIComponent(name)), { timeout: 900_000 });
  try {
    lock.exec("BEGIN EXCLUSIVE");
    return work();
  } finally {
    lock.close();
  }
}

/** Debian starts a server as it installs it, and at every boot. Tests start their own, so both are prevented. */
function installFromDebian(name: string): void {
  const [policy, atBoot] = ["/usr/sbin/policy-rc.d", "/etc/systemd/system/multi-user.target.wants"];
  const enabled = (): string[] => (fs.existsSync(atBoot) ? fs.readdirSync(atBoot) : []);
  const [enabledBefore, hasPolicy] = [enabled(), fs.existsSync(policy)];
  // It forbids only this install, so one that a kill leaves behind does no harm.
  const forbid = '#!/bin/sh\n[ -z "$HUBWARD_INSTALLING" ] || exit 101\n';
  if (!hasPolicy) fs.writeFileSync(policy, forbid, { mode: 0o755 });
  const apt = (...args: string[]): void =>
    run("apt-get", ["-o", "DPkg::Lock::Timeout=300", ...args], {
      ...{ DEBIAN_FRONTEND: "noninteractive", NEEDRESTART_SUSPEND: "1", HUBWARD_INSTALLING: "1" },
    });
  const install = (): void => apt("install", "--yes", "--no-install-recommends", "--no-remove", ...name.split(" "));
  try {
    install();
  } catch {
    // The lists of packages may be missing or old.
    apt("update");
    install();
  } finally {
    if (!hasPolicy) fs.rmSync(policy, { force: true });
    for (const unit of enabled()) if (!enabledBefore.includes(unit)) fs.rmSync(path.join(atBoot, unit));
  }
}

function findOrInstall({ name, debian, conda, condaExtras = [], onlyOwn, forAnyUser }: Program): string {
  const cache = forAnyUser && isRoot ? "/var/cache" : path.join(os.homedir(), ".cache");
  const prefix = conda && path.join(cache, "hubward", "services", conda);
  const find = (): string | undefined => lookFor(name, [...ownFolders(prefix), ...(onlyOwn ? [] : systemFolders())]);
  if (!find()) {
    if (debian && isRoot && lookFor("apt-get")) alone("apt-get", () => installFromDebian(debian));
    else if (conda && prefix && lookFor("micromamba")) {
      run("micromamba", [
        "create",
        "--yes",
        "--prefix",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        conda,
        ...condaExtras,
      ]);
    }
  }
  const found = find();
  if (found) return found;
  const ways = [debian && `Debian's ${debian}`, conda && `micromamba, which can then fetch ${conda}`];
  throw new Error(`${name} is not installed. Install ${ways.filter(Boolean).join(", or ")}.`);
}

/** The path of a program. A missing one is installed: from Debian when run as root, else from conda-forge. */
export const findProgram = (program: Program): string =>
  alone(program.conda ?? program.debian ?? program.name, () => findOrInstall(program));

/** For what is no program, such as a driver. `file` is one that the packages bring. */
export function findDebianFile(file: string, packages: string): string {
  alone("apt-get", () => {
    if (!fs.existsSync(file) && isRoot && lookFor("apt-get")) installFromDebian(packages);
  });
  if (fs.existsSync(file)) return file;
  throw new Error(`${file} is not there. Install Debian's ${packages}.`);
}

/** The script of a program from npm that is too large to be among the project's own dependencies. */
export function findNodeProgram(name: string, release: string): string {
  const prefix = path.join(os.homedir(), ".cache", "hubward", "services", release);
  const script = path.join(prefix, "node_modules", ".bin", name);
  alone(release, () => {
    if (!fs.existsSync(script)) run("npm", ["install", "--prefix", prefix, "--ignore-scripts", "--no-audit", release]);
  });
  return script;
}
