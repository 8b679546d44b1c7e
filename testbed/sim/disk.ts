import type fs from "node:fs";
import path from "node:path";
import type { Dice } from "./dice.js";
import type { Life } from "./life.js";
import { real, removeTree } from "./platform/real-files.js";

/** The machine that a disk is in. */
export interface Owner {
  readonly life: Life;
  wallTime(): number;
  /** Called before each durable step. It throws if the machine fails there. */
  step(): void;
}

interface Inode {
  mtimeMs: number;
  ctimeMs: number;
  /** Set while the bytes after `from` are only in the page cache. */
  dirty?: { from: number; since: number };
}

/** A change of names that none of its folders has been synced since. */
interface Change {
  at: number;
  folders: string[];
  undo(): void;
}

export type Image = { name: string; mode: number; inode?: Inode; bytes?: Buffer }[];

/** Linux writes dirty pages back by itself after this long. */
const writeBackMs = 30_000;
export const diskBytes = 2 ** 36;

const inodeNumber = (file: string): number | undefined => real.lstatSync(file, { throwIfNoEntry: false })?.ino;

/**
 * A folder of real files, and a record of what in it is not durable yet. It promises only what POSIX does: bytes last
 * once their file has been synced, and a name once its folder has. Files that it did not see made, SQLite's among
 * them, are left as they are.
 */
export class SimDisk {
  free = diskBytes / 2;
  owner?: Owner;
  readonly #inodes = new Map<number, Inode>();
  #changes: Change[] = [];
  #discarded = 0;

  constructor(
    readonly root: string,
    private readonly time: { now: number },
  ) {
    real.mkdirSync(root, { recursive: true });
  }

  /** Gives a file the times of its machine's clock. */
  retime(stat: fs.Stats): fs.Stats {
    const { mtimeMs = 0, ctimeMs = 0 } = this.#inodes.get(stat.ino) ?? {};
    return Object.assign(stat, { mtimeMs, ctimeMs, mtime: new Date(mtimeMs), ctime: new Date(ctimeMs) });
  }

  makeFolder(folder: string, mode?: fs.Mode): void {
    this.owner?.step();
    real.mkdirSync(folder, mode);
    this.#created(folder);
  }

  open(file: string, flags: string, mode?: fs.Mode): number {
    this.owner?.step();
    if (flags === "w" && real.existsSync(file)) this.remove(file);
    const existed = real.existsSync(file);
    const descriptor = real.openSync(file, flags, mode);
    if (!existed) this.#created(file);
    return descriptor;
  }

  append(descriptor: number, bytes: Uint8Array): void {
    this.owner?.step();
    const { ino, size } = real.fstatSync(descriptor);
    const dirty = this.#inodes.get(ino)?.dirty;
    const isRecent = dirty && dirty.since > this.time.now - writeBackMs;
    this.#inodes.set(ino, { ...this.#times(), dirty: isRecent ? dirty : { from: size, since: this.time.now } });
    const written = real.writeSync(descriptor, bytes.subarray(0, this.free));
    this.free -= written;
    if (written < bytes.length) {
      throw Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC", syscall: "write" });
    }
  }

  sync(descriptor: number, target: string): void {
    this.owner?.step();
    const inode = this.#inodes.get(real.fstatSync(descriptor).ino);
    if (inode) inode.dirty = undefined;
    const folder = path.resolve(target);
    this.#changes = this.#changes.filter(({ folders }) => !folders.includes(folder));
  }

  rename(from: string, to: string): void {
    this.owner?.step();
    const { ino } = real.lstatSync(from);
    const putBack = real.lstatSync(to, { throwIfNoEntry: false })?.isFile() ? this.#discard(to) : undefined;
    real.renameSync(from, to);
    const inode = this.#inodes.get(ino);
    if (inode) inode.ctimeMs = this.#times().ctimeMs;
    this.#record([from, to], () => {
      if (inodeNumber(to) !== ino || real.existsSync(from) || !real.existsSync(path.dirname(from))) return;
      real.renameSync(to, from);
      putBack?.();
    });
  }

  remove(target: string): void {
    this.owner?.step();
    this.#record([target], this.#discard(target));
  }

  /** Loses the newest changes of names, and drops, cuts short or zeroes bytes that were not synced. */
  cutPower(dice: Dice): void {
    const recent = this.#changes.filter(({ at }) => at > this.time.now - writeBackMs);
    for (const { undo, folders } of recent.slice(dice.chance(0.5) ? 0 : dice.between(0, recent.length)).reverse()) {
      undo();
      // A folder's times go back with its names.
      for (const inode of folders.map((folder) => this.#inodes.get(inodeNumber(folder) ?? 0)))
        if (inode) inode.ctimeMs -= 0.5;
    }
    this.#changes = [];
    for (const { file, stat } of this.#walk()) {
      const inode = this.#inodes.get(stat.ino);
      if (!inode?.dirty) continue;
      if (inode.dirty.since > this.time.now - writeBackMs) {
        real.truncateSync(file, dice.chance(0.5) ? inode.dirty.from : dice.between(inode.dirty.from, stat.size));
        if (dice.chance(0.3)) real.truncateSync(file, stat.size);
      }
      inode.dirty = undefined;
    }
  }

  /** Another program writes a file, and syncs it. */
  put(name: string, bytes: Uint8Array | string, flag: "w" | "a" = "w"): void {
    const file = path.join(this.root, name);
    real.mkdirSync(path.dirname(file), { recursive: true });
    real.writeFileSync(file, bytes, { flag });
    for (let named = file; named !== this.root; named = path.dirname(named)) {
      this.#touch(named);
      this.#changes = this.#changes.filter(({ folders }) => !folders.includes(path.dirname(named)));
    }
  }

  /** The medium changes a file by itself, so no time moves. */
  rot(name: string, dice: Dice, how: "flip" | "truncate" | "vanish"): void {
    const file = path.join(this.root, name);
    const bytes = real.readFileSync(file);
    const at = dice.between(0, bytes.length - 1);
    if (how === "vanish" || bytes.length === 0) removeTree(file);
    else if (how === "truncate") real.truncateSync(file, at);
    else real.writeFileSync(file, bytes.fill(bytes.readUInt8(at) ^ (1 << dice.between(0, 7)), at, at + 1));
  }

  has(name: string): boolean {
    return real.existsSync(path.join(this.root, name));
  }

  files(): string[] {
    return this.#walk().flatMap(({ file, stat }) => (stat.isFile() ? path.relative(this.root, file) : []));
  }

  /** A copy of the disk at this instant. */
  image(): Image {
    return this.#walk()
      .filter(({ file }) => !file.endsWith("-shm"))
      .map(({ file, stat }) => {
        const inode = this.#inodes.get(stat.ino);
        const bytes = stat.isFile() ? real.readFileSync(file) : undefined;
        return { name: path.relative(this.root, file), mode: stat.mode, bytes, inode: inode && { ...inode } };
      });
  }

  load(image: Image): void {
    removeTree(this.root);
    real.mkdirSync(this.root);
    this.#changes = [];
    this.#inodes.clear();
    for (const { name, mode, inode, bytes } of image) {
      const file = path.join(this.root, name);
      if (bytes) real.writeFileSync(file, bytes, { mode });
      else real.mkdirSync(file, mode);
      if (inode) this.#inodes.set(real.lstatSync(file).ino, { ...inode, dirty: undefined });
    }
  }

  #walk(folder = this.root): { file: string; stat: fs.Stats }[] {
    return real.readdirSync(folder).flatMap((name) => {
      const file = `${folder}/${name}`;
      const stat = real.lstatSync(file);
      return [{ file, stat }, ...(stat.isDirectory() ? this.#walk(file) : [])];
    });
  }

  /** Moves a file or a tree off the disk, and returns what puts it back. */
  #discard(target: string): () => void {
    const kept = `${this.root}.discarded-${this.#discarded++}`;
    const top = real.lstatSync(target);
    for (const { stat } of top.isDirectory() ? this.#walk(target) : [{ stat: top }]) {
      if (stat.isFile()) this.free += stat.size;
    }
    real.renameSync(target, kept);
    return () => {
      if (!real.existsSync(target) && real.existsSync(path.dirname(target))) real.renameSync(kept, target);
    };
  }

  #created(target: string): void {
    const ino = this.#touch(target);
    this.#record([target], () => {
      if (inodeNumber(target) === ino) removeTree(target);
    });
  }

  #record(targets: string[], undo: () => void): void {
    const folders = targets.map((target) => path.dirname(path.resolve(target)));
    for (const folder of folders) this.#touch(folder);
    this.#changes.push({ at: this.time.now, folders, undo });
  }

  #touch(target: string): number {
    const { ino } = real.lstatSync(target);
    this.#inodes.set(ino, this.#times());
    return ino;
  }

  #times(): Inode {
    const now = this.owner?.wallTime() ?? 0;
    return { mtimeMs: now, ctimeMs: now };
  }
}
