import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

export interface Program {
  name: string;
  /** The packages that have it. */
  debian?: string;
  conda?: string;
}

export const isRoot = process.getuid?.() === 0;

function folders(prefix?: string): string[] {
  // Debian keeps servers off a user's PATH, and each PostgreSQL in a folder of its own.
  const postgres = "/usr/lib/postgresql";
  const versions = fs.existsSync(postgres) ? fs.readdirSync(postgres).sort((a, b) => Number(b) - Number(a)) : [];
  return [
    ...(prefix ? [path.join(prefix, "bin"), path.join(prefix, "sbin")] : []),
    ...versions.map((version) => path.join(postgres, version, "bin")),
    ...(process.env.PATH?.split(path.delimiter) ?? []),
    "/usr/sbin",
  ];
}

function lookFor(name: string, prefix?: string): string | undefined {
  return folders(prefix)
    .map((folder) => path.join(folder, name))
    .find((file) => fs.existsSync(file));
}

function install(command: string, args: string[]): void {
  console.error(`Running ${command} ${args.join(" ")}`);
  execFileSync(command, args, { stdio: "pipe", env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } });
}

/** The path of a program. A missing one is installed: from Debian when run as root, else from conda-forge. */
export function findProgram({ name, debian, conda }: Program): string {
  const prefix = conda && path.join(os.homedir(), ".cache", "hubward", "services", conda);
  if (!lookFor(name, prefix)) {
    if (debian && isRoot && lookFor("apt-get")) {
      install("apt-get", ["update"]);
      install("apt-get", ["install", "--yes", "--no-install-recommends", debian]);
    } else if (conda && prefix && lookFor("micromamba")) {
      install("micromamba", ["create", "--yes", "--prefix", prefix, "--override-channels", "-c", "conda-forge", conda]);
    }
  }
  const found = lookFor(name, prefix);
  if (found) return found;
  const ways = [debian && `Debian's ${debian}`, conda && `micromamba, which can then fetch ${conda}`];
  throw new Error(`${name} is not installed. Install ${ways.filter(Boolean).join(", or ")}.`);
}
