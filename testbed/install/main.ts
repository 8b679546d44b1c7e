// `npm run test:install [-- boot] [install|upgrade]`: installs the package in a Debian root of its own, and never on this machine.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { findProgram, isRoot } from "../services/programs.js";
import { makeReleases } from "./releases.js";

const suite = "bookworm";
const contents = {
  plain: "systemd",
  bootable: "systemd,systemd-sysv,udev,dbus,sudo,dosfstools,exfatprogs,linux-image-amd64",
};
const bootLimitMs = 60 * 60_000;

const run = (command: string, ...args: string[]): void => void execFileSync(command, args, { stdio: "inherit" });

function buildPackage(out: string, ...flags: string[]): string {
  return execFileSync(process.execPath, ["packaging/main.mjs", "--out", out, ...flags], { encoding: "utf8" }).trim();
}

/** A fresh copy of a root that debootstrap made once, with the scripts and packages in its /test. */
function makeRoot(work: string, kind: keyof typeof contents, packages: Record<string, string>): string {
  const cached = path.join(os.homedir(), ".cache/hubward/roots", `${suite}-${kind}`);
  if (!fs.existsSync(cached)) {
    const draft = `${cached}.part`;
    run("rm", "-rf", "--one-file-system", draft);
    fs.mkdirSync(draft, { recursive: true });
    const debootstrap = findProgram({ name: "debootstrap", debian: "debootstrap" });
    run("unshare", "--mount", debootstrap, "--variant=minbase", `--include=${contents[kind]}`, suite, draft);
    fs.renameSync(draft, cached);
  }
  const root = path.join(work, kind);
  run("rm", "-rf", "--one-file-system", root);
  run("cp", "-a", cached, root);
  fs.cpSync("testbed/install/guest", path.join(root, "test"), { recursive: true });
  for (const [name, file] of Object.entries(packages)) fs.copyFileSync(file, path.join(root, "test", name));
  return root;
}

/** Its network has only a loopback, and its mounts and processes end with it. */
function inChroot(root: string, script: string): void {
  const ip = findProgram({ name: "ip", debian: "iproute2" });
  const enter = `${ip} link set lo up && mount -t proc proc "$0/proc" && exec env -i /usr/sbin/chroot "$0" /bin/bash "$1"`;
  run("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-c", enter, root, `/test/${script}`);
}

/** Starts the root on an emulated PC with a USB drive and no network. It runs one script, and switches itself off. */
function boot(work: string, root: string): void {
  const [disk, drive, log] = ["disk.img", "drive.img", "console.log"].map((name) => path.join(work, name));
  run(findProgram({ name: "mke2fs", debian: "e2fsprogs" }), "-qF", "-t", "ext4", "-d", root, `${disk}`, "4G");
  run("truncate", "--size=64M", `${drive}`);
  const machine = [
    ["-accel", "tcg", "-cpu", "max", "-m", "2G", "-nic", "none", "-display", "none", "-no-reboot"],
    ["-chardev", `stdio,id=console,logfile=${log}`, "-serial", "chardev:console"],
    ["-kernel", `${root}/vmlinuz`, "-initrd", `${root}/initrd.img`],
    ["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off"],
    ["-drive", `file=${disk},format=raw,if=virtio,cache=unsafe`],
    ["-drive", `file=${drive},format=raw,if=none,id=stick`],
    ["-device", "qemu-xhci", "-device", "usb-storage,drive=stick,removable=on"],
  ];
  const qemu = findProgram({ name: "qemu-system-x86_64", debian: "qemu-system-x86" });
  spawnSync(qemu, machine.flat(), { stdio: ["ignore", "inherit", "inherit"], timeout: bootLimitMs });
  if (!fs.readFileSync(`${log}`, "utf8").includes("All passed.")) throw new Error("The booted system failed.");
}

const words = process.argv.slice(2);
const isBooted = words.includes("boot");
const parts = ["install", "upgrade"].filter((part) => words.includes(part));
const isWanted = (part: string): boolean => parts.length === 0 || parts.includes(part);
const isKnown = words.every((word) => ["chroot", "boot", ...parts].includes(word));
if (!isRoot || !isKnown || (isBooted && process.arch !== "x64")) {
  console.error("Run as root: npm run test:install [-- boot] [install|upgrade]. Booting needs an x86-64 machine.");
  process.exit(1);
}
const kind = isBooted ? "bootable" : "plain";
const work = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-install-"));
try {
  const packages = { "first.deb": buildPackage(work), "spoke.deb": buildPackage(work, "--spoke") };
  if (isWanted("install")) {
    const root = makeRoot(work, kind, { ...packages, "second.deb": buildPackage(work, "--revision", "2") });
    inChroot(root, isBooted ? "image.sh" : "chroot.sh");
    if (isBooted) boot(work, root);
  }
  if (isWanted("upgrade")) {
    const root = makeRoot(work, kind, { ...packages, ...makeReleases(work, packages["spoke.deb"]) });
    // The hub runs from a copy of its own, which no upgrade touches.
    run("dpkg-deb", "--extract", packages["first.deb"], path.join(root, "opt/shore"));
    inChroot(root, isBooted ? "upgrade-image.sh" : "upgrade.sh");
    if (isBooted) boot(work, root);
  }
} finally {
  run("rm", "-rf", "--one-file-system", work);
}
