import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { checkEncryption } from "./encryption.js";
import { parseMount, realKernel, volumeOf } from "./volumes.js";

function scratch() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "volumes-"));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

const luks = (name, ...on) => ({ on, "dm/name": name, "dm/uuid": `CRYPT-LUKS2-0a1b-${name}` });
const mapped = (uuid, ...on) => ({ on, "dm/name": "mapped", "dm/uuid": uuid });

/** A machine's /sys. The first device has the number 9:9, and `mounts` has the end of a line of mountinfo by path. */
function machine(devices, mounts = {}, btrfs = []) {
  const sys = scratch();
  const link = (name, folder, as = path.basename(name)) => {
    fs.mkdirSync(`${sys}/${folder}`, { recursive: true });
    fs.symlinkSync(`${sys}/block/${name}`, `${sys}/${folder}/${as}`);
  };
  for (const [name, { on = [], ...files }] of Object.entries(devices)) {
    fs.mkdirSync(`${sys}/block/${name}`, { recursive: true });
    for (const slave of on) link(slave, `block/${name}/slaves`);
    for (const [file, text] of Object.entries(files)) {
      fs.mkdirSync(path.dirname(`${sys}/block/${name}/${file}`), { recursive: true });
      fs.writeFileSync(`${sys}/block/${name}/${file}`, `${text}\n`);
    }
  }
  for (const [index, name] of Object.keys(devices).entries()) link(name, "dev/block", `9:${9 + index}`);
  for (const name of btrfs) link(name, "fs/btrfs/0a1b/devices");
  const mountOf = (file) => {
    const [device, rest] = mounts[file] ?? ["9:9", "ext4 /dev/root rw"];
    return parseMount(`30 1 ${device} / /mnt rw shared:1 - ${rest}`);
  };
  return { sys, mountOf };
}

const disks = { sda: {}, sdb: {} };

test.each([
  ["a disk", disks, "plain"],
  ["a partition", { "sda/sda1": { partition: 1 } }, "plain"],
  ["LUKS", { "dm-0": luks("a", "sda"), ...disks }, "encrypted"],
  ["LVM", { "dm-0": mapped("LVM-x", "sda"), ...disks }, "plain"],
  ["LVM on LUKS", { "dm-1": mapped("LVM-x", "dm-0"), "dm-0": luks("a", "sda"), ...disks }, "encrypted"],
  ["LUKS on LVM", { "dm-1": luks("a", "dm-0"), "dm-0": mapped("LVM-x", "sda"), ...disks }, "encrypted"],
  [
    "LVM that grew onto a disk",
    { "dm-1": mapped("LVM-x", "dm-0", "sdb"), "dm-0": luks("a", "sda"), ...disks },
    "plain",
  ],
  [
    "a partition of RAID on LUKS",
    { "md0/md0p1": { partition: 1 }, md0: { on: ["dm-0", "dm-1"] }, "dm-0": luks("a"), "dm-1": luks("b") },
    "encrypted",
  ],
  ["dm-integrity", { "dm-0": mapped("CRYPT-INTEGRITY-a", "sda"), ...disks }, "plain"],
  ["a mapping made by hand", { "dm-0": mapped("", "sda"), ...disks }, "unknown"],
  ["the same on LUKS", { "dm-1": mapped("", "dm-0"), "dm-0": luks("a") }, "encrypted"],
  ["a network block device", { nbd0: {} }, "unknown"],
  ["zram", { zram0: {} }, "memory"],
])("the volume under a folder: %s", (_, devices, state) => {
  expect(volumeOf("/node", machine(devices)).state).toBe(state);
});

test("an image file and an overlay are as encrypted as what holds them", () => {
  const devices = { loop0: { "loop/backing_file": "/an image" }, "dm-0": luks("vault"), sda: {} };
  const overlay = ["0:40", "overlay overlay rw,lowerdir=/base,upperdir=/an\\040image,workdir=/w"];
  for (const [device, verdict] of [
    ["9:10", { state: "encrypted", by: "vault, LUKS2" }],
    ["9:11", { state: "plain", by: "sda" }],
  ]) {
    const kernel = machine(devices, { "/an image": [device, "ext4 /dev/root rw"], "/merged": overlay });
    expect([volumeOf("/node", kernel), volumeOf("/merged", kernel)]).toEqual([verdict, verdict]);
  }
  expect(volumeOf("/merged", machine({}, { "/merged": overlay, "/an image": overlay })).state).toBe("unknown");
});

test("every device of a Btrfs counts", () => {
  const devices = { "dm-0": luks("a"), "dm-1": luks("b"), sda: {} };
  const mounts = { "/node": ["0:33", "btrfs /dev/mapper/a rw"] };
  expect(volumeOf("/node", machine(devices, mounts, ["dm-0", "dm-1"])).state).toBe("encrypted");
  expect(volumeOf("/node", machine(devices, mounts, ["dm-0", "sda"]))).toEqual({ state: "plain", by: "sda" });
});

test.each([
  ["nfs4 nas:/x rw", "unknown"],
  ["zfs tank/x rw", "unknown"],
  ["fuse.gocryptfs /x rw", "encrypted"],
  ["tmpfs tmpfs rw", "memory"],
])("a filesystem with no device: %s", (mount, state) => {
  expect(volumeOf("/node", machine(disks, { "/node": ["0:50", mount] })).state).toBe(state);
});

test("a folder that lies outside the node's encrypted volume is named, and nothing fails", () => {
  const dir = scratch();
  for (const name of ["data", "state", "tables"]) fs.mkdirSync(`${dir}/${name}`);
  fs.symlinkSync("nowhere", `${dir}/broken`);
  const mounts = { [`${dir}/data`]: ["9:10", "ext4 /dev/sda rw"], [`${dir}/tables`]: ["0:50", "nfs4 nas:/x rw"] };
  expect(checkEncryption(dir, machine({ "dm-0": luks("vault"), sda: {} }, mounts))).toMatchObject([
    { ok: true, message: `${dir} is on an encrypted volume (vault, LUKS2).` },
    { ok: true, note: true, message: `${dir}/data is not on an encrypted volume: it reaches sda as it is.` },
    {
      ok: true,
      note: true,
      message: `Cannot tell whether ${dir}/tables is encrypted: it is on a filesystem of type nfs4.`,
    },
  ]);
});

test.runIf(process.platform === "linux")("the real kernel's mount is found through a link", () => {
  const link = `${scratch()}/link`;
  fs.symlinkSync("/proc/self", link);
  expect(realKernel.mountOf(link).type).toBe("proc");
  expect(realKernel.mountOf(`${link}/nothing`)).toBeUndefined();
});
