import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import type { BaseNode } from "../../platform/module.js";
import { isWithin, unlessAbsent } from "../../platform/system/disk.js";
import { usualMountPoints } from "./defaults.js";
import { onDrive } from "./modes.js";

/** The real path of the longest part that exists, and of the whole. */
async function resolve(target: string): Promise<{ existing: string; real: string }> {
  const real = await unlessAbsent(fs.promises.realpath(target));
  if (real !== undefined) return { existing: real, real };
  const parent = await resolve(path.dirname(target));
  return { existing: parent.existing, real: path.join(parent.real, path.basename(target)) };
}

export function noDrive(target: string): Fault {
  return new Fault("usage", "no_drive", `${target} does not exist.`, "Check the path, and that the drive is mounted.");
}

/** The fence around what a node reads and writes for a courier. Every path is judged after resolving symlinks. */
export class AllowedPaths {
  constructor(
    private readonly node: BaseNode,
    private readonly dirs: string[],
  ) {}

  /** Something to read. */
  async existing(target: string): Promise<string> {
    const { existing, real } = await this.#check(target);
    if (existing !== real) throw noDrive(target);
    return real;
  }

  /** A folder to write in, made if it is missing. */
  async folder(target: string): Promise<string> {
    const { existing, real } = await this.#check(target);
    const stat = fs.statSync(existing);
    if (!stat.isDirectory()) throw new Fault("usage", "not_a_folder", `${existing} is a file.`, "Name a folder.");
    if (existing === real) return real;
    // With the drive absent, the bundle would land on the device's own disk and wait there for an ack.
    const isMountPoint = usualMountPoints.some((folder) => isWithin(folder, real));
    const ownDisks = ["/", "/run"].map((folder) => fs.statSync(folder, { throwIfNoEntry: false })?.dev);
    if (isMountPoint && ownDisks.includes(stat.dev)) throw noDrive(target);
    const { disk } = this.node.system;
    for (const changed of onDrive(disk).makeFolder(real)) await disk.sync(changed);
    return real;
  }

  /** Whether a real path is in the node's directory. */
  readonly isOwn = (real: string): boolean => isWithin(fs.realpathSync(this.node.dir), real);

  async #check(target: string): ReturnType<typeof resolve> {
    const found = await resolve(path.resolve(target));
    const shown = found.real === target ? target : `${target} (really ${found.real})`;
    if (this.isOwn(found.real)) {
      throw new Fault(
        "usage",
        "path_not_allowed",
        `${shown} is in the node's own directory.`,
        "Name a folder on a drive.",
      );
    }
    for (const dir of this.dirs) if (isWithin((await resolve(dir)).real, found.real)) return found;
    const message = `${shown} is outside bundles.allowed_dirs (${this.dirs.join(", ") || "none"}).`;
    // The directory is named, since a relay's is not the one that its user gave.
    const command = `hubward --dir ${this.node.dir} config set bundles.allowed_dirs DIR,DIR`;
    const remedy = `Mount the drive there, or run \`${command}\` and restart the daemon.`;
    throw new Fault("usage", "path_not_allowed", message, remedy);
  }
}
