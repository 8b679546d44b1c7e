// An emulated PC that starts Debian, with a real kernel and systemd and no network.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import type { Site } from "../../harness/site.js";
import { findProgram } from "../../services/programs.js";
import { enter, freshRoot, output, type Root } from "./root.js";

const packages = [
  ...["systemd", "systemd-sysv", "udev", "dbus", "sudo", "linux-image-cloud-amd64", "rpm"],
  ...["cryptsetup", "libtss2-esys-3.0.2-0", "libtss2-rc0", "libtss2-tcti-device0", "clevis-systemd", "tang"],
  ...["lvm2", "btrfs-progs"],
];
const bootLimitMs = 40 * 60_000;

// With no dependencies of its own, it also runs while something is still waiting to start.
const unit = `[Unit]
DefaultDependencies=no
After=basic.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
ExecStart=/bin/bash /test/\${script}.sh \${part}
StandardOutput=tty
TTYPath=/dev/ttyS0

[Install]
WantedBy=multi-user.target
`;

export const pcRoot = (site: Site): Promise<Root> =>
  freshRoot(site.root, { suite: "bookworm", arch: "amd64", packages });

/** For qemu's command line. The disks are /dev/vda and on, in their order. */
export const disk = (file: string): string[] => ["-drive", `file=${file},format=raw,if=virtio,cache=unsafe`];

/** Starts the PC, which runs one of the guest's scripts and switches itself off. */
export type Boot = (script: string, part?: string, hardware?: string[]) => Promise<void>;

export async function makePc(site: Site, root: Root): Promise<{ image: string; boot: Boot }> {
  const { folder } = root;
  const [image, log] = [site.path("system.img"), site.path("console.log")];
  fs.writeFileSync(`${folder}/etc/systemd/system/test.service`, unit);
  await enter(root, ["sh", "-c", "systemctl -q enable test && systemctl -q mask serial-getty@ttyS0"]);
  output(findProgram({ name: "mke2fs", debian: "e2fsprogs" }), "-q", "-t", "ext4", "-d", folder, image, "4G");
  const qemu = findProgram({ name: "qemu-system-x86_64", debian: "qemu-system-x86" });

  const boot: Boot = async (script, part = "", hardware = []) => {
    const told = `systemd.setenv=script=${script} systemd.setenv=part=${part} systemd.default_timeout_start_sec=600`;
    const machine = [
      ["-accel", "tcg", "-m", "2G", "-nic", "none", "-display", "none", "-no-reboot"],
      ["-chardev", `stdio,id=console,logfile=${log}`, "-serial", "chardev:console"],
      ["-kernel", `${folder}/vmlinuz`, "-initrd", `${folder}/initrd.img`],
      ["-append", `root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check ${told}`],
      disk(image),
      hardware,
    ];
    await once(spawn(qemu, machine.flat(), { stdio: ["ignore", "inherit", "inherit"], timeout: bootLimitMs }), "exit");
    if (!fs.readFileSync(log, "utf8").includes("All passed.")) throw new Error(`${script}.sh ${part} failed.`);
  };
  return { image, boot };
}

export function blankDisk(site: Site, name: string, size: string): string {
  output("truncate", `--size=${size}`, site.path(name));
  return site.path(name);
}
