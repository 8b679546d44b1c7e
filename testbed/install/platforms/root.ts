// Debian roots for any architecture, and running things in them.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { text } from "node:stream/consumers";
import { findDebianFile, findProgram } from "../../services/programs.js";

export interface Debian {
  suite: string;
  arch: "amd64" | "arm64" | "armhf";
  packages: string[];
}

export interface Root {
  folder: string;
  arch: Debian["arch"];
}

/** The processors of a Raspberry Pi 3 and 2. QEMU's default has features that few boards have, and is slower. */
const emulators = {
  amd64: undefined,
  arm64: { name: "qemu-aarch64", cpu: "cortex-a53" },
  armhf: { name: "qemu-arm", cpu: "cortex-a7" },
};

export const output = (command: string, ...args: string[]): string =>
  execFileSync(command, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim();

export const spokePackage = (out: string, ...flags: string[]): string =>
  output(process.execPath, "packaging/main.mjs", "--spoke", "--out", out, ...flags);

/**
 * Runs a command in a root, and gives what it printed. Its mounts and processes end with it. So does its rule to run ARM
 * programs by qemu-user, since from Linux 6.7 each user namespace has its own binfmt_misc.
 */
export async function enter({ folder, arch }: Root, command: string[], signal?: AbortSignal): Promise<string> {
  const emulator = emulators[arch];
  const rule = emulator && findDebianFile(`/usr/lib/binfmt.d/${emulator.name}.conf`, "qemu-user-static");
  const rules = "/proc/sys/fs/binfmt_misc";
  const steps = [
    ...(rule ? [`mount -t binfmt_misc none ${rules}`, `cat ${rule} >${rules}/register`] : []),
    'mount -t proc proc "$0/proc"',
    `exec env -i PATH=/usr/sbin:/usr/bin QEMU_CPU=${emulator?.cpu ?? ""} /usr/sbin/chroot "$0" "$@"`,
  ];
  const inner = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", steps.join(" && "), folder];
  // It waits to be given this machine's users, which only a process outside can do.
  const child = spawn("unshare", ["--user", "sh", "-c", 'echo && read go && exec "$@"', "sh", ...inner, ...command], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  signal?.addEventListener("abort", () => child.kill("SIGKILL"));
  const closed = once(child, "close");
  await Promise.race([once(child.stdout, "readable"), closed]);
  for (const map of ["uid_map", "gid_map"]) fs.writeFileSync(`/proc/${child.pid}/${map}`, "0 0 65536\n");
  child.stdin.end("\n");
  const said = (await text(child.stdout)).trim();
  if ((await closed)[0] === 0 || signal?.aborted) return said;
  throw new Error(`${command.join(" ")} failed in ${folder}.\n${said.slice(-4000)}`);
}

/** A fresh copy of a root that debootstrap made once, with the guest's scripts in its /test. */
export async function freshRoot(work: string, { suite, arch, packages }: Debian): Promise<Root> {
  const digest = createHash("sha256").update(packages.join()).digest("hex").slice(0, 8);
  const cached = path.join(os.homedir(), ".cache/hubward/roots", `${suite}-${arch}-${digest}`);
  if (!fs.existsSync(cached)) {
    console.log(`Making a root of Debian ${suite} for ${arch}. This takes some minutes, once.`);
    const draft = `${cached}.part`;
    output("rm", "-rf", "--one-file-system", draft);
    fs.mkdirSync(draft, { recursive: true });
    const flags = ["--foreign", "--variant=minbase", `--arch=${arch}`, `--include=${packages.join()}`];
    output("unshare", "--mount", findProgram({ name: "debootstrap", debian: "debootstrap" }), ...flags, suite, draft);
    // Told that it is in a container, it makes no devices, which a user namespace cannot.
    await enter({ folder: draft, arch }, ["env", "container=lxc", "/debootstrap/debootstrap", "--second-stage"]);
    fs.renameSync(draft, cached);
  }
  const folder = path.join(work, "root");
  output("cp", "-a", cached, folder);
  fs.cpSync("testbed/install/platforms/guest", path.join(folder, "test"), { recursive: true });
  fs.copyFileSync("testbed/install/guest/common.sh", path.join(folder, "test/common.sh"));
  return { folder, arch };
}
