// Whether a folder's bytes are encrypted before they reach a disk, from what Linux tells any user in /proc and /sys.
import fs from "node:fs";
import path from "node:path";

export interface Mount {
  /** As `major:minor`. */
  device: string;
  type: string;
  source: string;
  options: string[];
}

/** Where the answers come from. A test describes a machine by it. */
export interface Kernel {
  sys: string;
  mountOf(file: string): Mount | undefined;
}

/** `by` names what decided it: a cipher layer, a disk, or what hides the answer. */
export interface Verdict {
  state: "encrypted" | "memory" | "unknown" | "plain";
  by: string;
}

const cipherFilesystems = /^(ecryptfs|fuse\.(gocryptfs|encfs|cryfs))$/;
// cryptsetup also names its VERITY, INTEGRITY and SUBDEV devices so, and those hide nothing.
const cipherDevices = /^CRYPT-(LUKS[12]|PLAIN|TCRYPT|BITLK|LOOPAES|FVAULT2)-/;
const layersWithoutCipher = /^(LVM|CRYPT|mpath|part\d+|DMRAID)-/;
const remoteDevices = /^(nbd|rbd|drbd|ublkb)\d/;
/** More layers than any real stack. In a container, an overlay's upper folder may seem to lie in the overlay. */
const deepest = 16;

const read = (file: string): string => (fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim() : "");
const list = (folder: string): string[] =>
  fs.existsSync(folder) ? fs.readdirSync(folder).map((name) => path.join(folder, name)) : [];

/** Data that is spread over several devices is as exposed as on the worst of them. */
function worst(verdicts: Verdict[]): Verdict | undefined {
  return (["plain", "unknown", "encrypted", "memory"] as const)
    .map((state) => verdicts.find((verdict) => verdict.state === state))
    .find(Boolean);
}

function ofDevice(link: string, kernel: Kernel, depth: number): Verdict {
  const device = fs.realpathSync(link);
  const name = read(`${device}/dm/name`) || path.basename(device);
  const uuid = read(`${device}/dm/uuid`);
  const cipher = cipherDevices.exec(uuid)?.[1];
  if (cipher) return { state: "encrypted", by: `${name}, ${cipher}` };
  if (fs.existsSync(`${device}/partition`)) return ofDevice(path.dirname(device), kernel, depth);
  if (fs.existsSync(`${device}/loop`)) return volumeOf(read(`${device}/loop/backing_file`), kernel, depth + 1);

  const below = worst(list(`${device}/slaves`).map((slave) => ofDevice(slave, kernel, depth)));
  // Only root may ask what a mapping that was made by hand does.
  const mayEncrypt = fs.existsSync(`${device}/dm`) && !layersWithoutCipher.test(uuid);
  if (mayEncrypt && below?.state !== "encrypted") return { state: "unknown", by: `the mapped device ${name}` };
  if (below) return below;
  if (remoteDevices.test(name)) return { state: "unknown", by: `the remote device ${name}` };
  return { state: /^z?ram\d/.test(name) ? "memory" : "plain", by: name };
}

/** Btrfs has a device number of its own, and names only one of its devices as the source. */
function btrfsDevices(source: string, { sys }: Kernel): string[] {
  const isSource = (device: string): boolean =>
    [`/dev/${path.basename(device)}`, `/dev/mapper/${read(`${device}/dm/name`)}`].includes(source);
  const filesystems = list(`${sys}/fs/btrfs`).map((filesystem) => list(`${filesystem}/devices`));
  return filesystems.find((devices) => devices.some(isSource)) ?? [];
}

export function volumeOf(file: string, kernel: Kernel, depth = 0): Verdict {
  const mount = depth < deepest ? kernel.mountOf(file) : undefined;
  if (!mount) return { state: "unknown", by: "a filesystem that is mounted out of this process's sight" };
  const { device, type, source, options } = mount;
  if (cipherFilesystems.test(type)) return { state: "encrypted", by: type };
  if (type === "tmpfs" || type === "ramfs") return { state: "memory", by: type };
  const upper = type === "overlay" && options.find((option) => option.startsWith("upperdir="));
  if (upper) return volumeOf(upper.slice("upperdir=".length), kernel, depth + 1);

  const devices = type === "btrfs" ? btrfsDevices(source, kernel) : [`${kernel.sys}/dev/block/${device}`];
  const verdict = worst(devices.filter((link) => fs.existsSync(link)).map((link) => ofDevice(link, kernel, depth)));
  // Bcachefs may have a cipher of its own. So may ZFS, UBIFS and a file server, which show no device.
  const isHidden = !verdict || (type === "bcachefs" && verdict.state === "plain");
  return isHidden ? { state: "unknown", by: `a filesystem of type ${type}` } : verdict;
}

export function parseMount(line: string): Mount {
  const unescaped = (text = ""): string =>
    text.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  const fields = line.split(" ");
  const [type = "", source, options = ""] = fields.slice(fields.indexOf("-") + 1);
  return { device: fields[2] ?? "", type, source: unescaped(source), options: options.split(",").map(unescaped) };
}

/** Linux's O_PATH, which needs no right to read the file. */
const pathOnly = 0o10000000;

export const realKernel: Kernel = {
  sys: "/sys",
  // By the mount's number and not its path, which links, bind mounts and mounts over others would mislead.
  mountOf(file) {
    if (!fs.existsSync(file)) return undefined;
    const descriptor = fs.openSync(file, pathOnly);
    try {
      const id = /^mnt_id:\s*(\d+)$/m.exec(read(`/proc/self/fdinfo/${descriptor}`))?.[1];
      const line = read("/proc/self/mountinfo")
        .split("\n")
        .find((entry) => entry.startsWith(`${id} `));
      return line ? parseMount(line) : undefined;
    } finally {
      fs.closeSync(descriptor);
    }
  },
};
