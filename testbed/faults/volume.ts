import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { eventually } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { isRoot } from "../services/programs.js";

export const canMount = isRoot && spawnSync("sh", ["-c", "command -v mkfs.ext4 && losetup --find"]).status === 0;

const run = (command: string, ...args: string[]): string =>
  execFileSync(command, args, { encoding: "utf8", stdio: "pipe" }).trim();

/** An ext4 filesystem in an image file of its own, on a loop device. It goes when the site closes. */
export class Volume {
  readonly folder: string;
  readonly #image: string;
  #device = "";

  constructor(site: Site, mebibytes: number) {
    if (!canMount) throw new Error("This needs root, mkfs.ext4 and a free loop device.");
    [this.folder, this.#image] = [site.path("volume"), site.path("volume.img")];
    fs.mkdirSync(this.folder);
    fs.writeFileSync(this.#image, "");
    fs.truncateSync(this.#image, mebibytes << 20);
    // Nothing is reserved for root, and nothing is left for the kernel to write in the background.
    run("mkfs.ext4", "-q", "-m0", "-b4096", "-Jsize=4", "-Elazy_itable_init=0,lazy_journal_init=0", this.#image);
    site.onClose(() => this.#unmount());
    this.#mount();
  }

  /**
   * Goes on from a copy of the image as it is now, while it is still mounted: what is only in the page cache is
   * absent from it. Whatever writes here must have been killed. It throws if an unsynced file survives.
   */
  async cutPower(): Promise<void> {
    const [copy, witness] = [`${this.#image}.copy`, path.join(this.folder, "unsynced")];
    for (let before = ""; before !== this.#activity(); ) {
      before = this.#activity();
      fs.writeFileSync(witness, "never synced", { flag: "a" });
      run("cp", "--sparse=always", this.#image, copy);
    }
    const { size } = fs.statSync(witness);
    await this.#unmount();
    fs.renameSync(copy, this.#image);
    this.#mount();
    if (fs.statSync(witness, { throwIfNoEntry: false })?.size === size) throw new Error("The cut lost nothing.");
    fs.rmSync(witness, { force: true });
  }

  /** Takes all free space, and returns what gives `bytes` of it back. */
  fill(): (bytes: number) => void {
    const filler = path.join(this.folder, "filler");
    const descriptor = fs.openSync(filler, "a");
    for (const size of [1 << 20, 4096]) {
      try {
        for (const block = Buffer.alloc(size); ; ) fs.writeSync(descriptor, block);
      } catch {
        fs.fsyncSync(descriptor);
      }
    }
    fs.closeSync(descriptor);
    return (bytes) => fs.truncateSync(filler, Math.max(0, fs.statSync(filler).size - bytes));
  }

  /** Writes done and under way on the device. If they are the same after a copy, the copy is of one instant. */
  #activity(): string {
    const fields = fs.readFileSync(`/sys/block/${path.basename(this.#device)}/stat`, "utf8").split(/\b\s+/);
    return `${fields[4]} ${fields[8]}`;
  }

  #mount(): void {
    this.#device = run("losetup", "--find", "--show", this.#image);
    // Without ext4's own timed commits and its flush on rename, only an fsync makes anything durable.
    run("mount", "-o", "commit=600,noauto_da_alloc", this.#device, this.folder);
  }

  async #unmount(): Promise<void> {
    if (!this.#device) return;
    const isMounted = (): boolean => fs.statSync(this.folder).dev !== fs.statSync(this.#image).dev;
    // A killed daemon's children take a moment to follow it.
    await eventually("the volume to unmount", () => !isMounted() || spawnSync("umount", [this.folder]).status === 0);
    run("losetup", "--detach", this.#device);
    this.#device = "";
  }
}
