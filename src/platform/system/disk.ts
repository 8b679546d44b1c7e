import fs from "node:fs";
import path from "node:path";
import { codeOf } from "../../../protocol/fault.js";

export interface WritableFile {
  /** Writes all of the chunks at the end of the file. */
  write(...chunks: Uint8Array[]): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

/**
 * Every change to a node's files goes through here, so that a test can lose or tear what was not synced.
 * Nothing is durable until `sync` has been called on the file and on the folder that names it.
 */
export interface Disk {
  open(file: string, flags: "w" | "wx" | "a", mode?: number): Promise<WritableFile>;
  /** Creates a small file that must not exist yet. It blocks, being far cheaper than a trip to the thread pool. */
  create(file: string, bytes: Uint8Array): void;
  /** Makes a file's bytes or a folder's names durable. */
  sync(target: string): Promise<void>;
  /** Creates missing folders, and returns the folders that gained a name. */
  makeFolder(folder: string, mode?: number): string[];
  rename(from: string, to: string): Promise<void>;
  /** Removes a file or a tree, if it exists. */
  remove(target: string): Promise<void>;
  /** Removes a file. It blocks, so that nothing comes between it and a look at the file. */
  unlink(file: string): void;
  /** Removes a folder only if it is empty. */
  removeIfEmpty(folder: string): boolean;
  /** The bytes that this user may still write to a folder's filesystem, and its size. */
  space(folder: string): { free: number; total: number };
}

export const realDisk: Disk = {
  async open(file, flags, mode) {
    const handle = await fs.promises.open(file, flags, mode);
    return {
      async write(...chunks) {
        const { bytesWritten } = await handle.writev(chunks);
        const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
        // A filling disk takes part of a write; going on gets the error.
        if (bytesWritten < length) await handle.writeFile(Buffer.concat(chunks).subarray(bytesWritten));
      },
      sync: () => handle.sync(),
      close: () => handle.close(),
    };
  },
  create: (file, bytes) => fs.writeFileSync(file, bytes, { flag: "wx" }),
  async sync(target) {
    const handle = await fs.promises.open(target, "r");
    await handle.sync().finally(() => handle.close());
  },
  makeFolder(folder, mode) {
    const first = fs.mkdirSync(folder, { recursive: true, mode });
    const changed: string[] = [];
    for (let made = folder; first !== undefined && made.length >= first.length; made = path.dirname(made)) {
      changed.push(path.dirname(made));
    }
    return changed;
  },
  rename: (from, to) => fs.promises.rename(from, to),
  remove: (target) => fs.promises.rm(target, { recursive: true, force: true }),
  unlink: (file) => fs.unlinkSync(file),
  removeIfEmpty(folder) {
    try {
      fs.rmdirSync(folder);
      return true;
    } catch {
      return false;
    }
  },
  space(folder) {
    const { bavail, blocks, bsize } = fs.statfsSync(folder);
    return { free: bavail * bsize, total: blocks * bsize };
  },
};

/** Moves a synced file into place, creating folders, so that its new name survives a power cut. */
export async function moveDurably(disk: Disk, from: string, to: string): Promise<void> {
  // New folders are synced first, or a power cut could keep the move and lose the folder.
  for (const changed of disk.makeFolder(path.dirname(to))) await disk.sync(changed);
  await disk.rename(from, to);
  await disk.sync(path.dirname(to));
}

/**
 * Syncs every folder from `root` down to these files, which are relative to it. That a folder or a name is there does
 * not show that it is durable: a process may have been killed between making it and syncing it.
 */
export async function syncFoldersOf(disk: Disk, root: string, files: string[]): Promise<void> {
  const folders = new Set(["."]);
  for (const file of files) {
    for (let folder = path.dirname(file); !folders.has(folder); folder = path.dirname(folder)) folders.add(folder);
  }
  for (const folder of folders) await unlessAbsent(disk.sync(path.join(root, folder)));
}

type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** Writes the chunks and syncs them. The file's name is not durable yet. */
export async function writeSynced(
  disk: Disk,
  file: string,
  flags: "w" | "wx" | "a",
  chunks: Chunks,
  mode?: number,
): Promise<void> {
  const handle = await disk.open(file, flags, mode);
  try {
    for await (const chunk of chunks) await handle.write(chunk);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Replaces a small file so that a power cut leaves the old content or the new. */
export async function writeDurably(disk: Disk, file: string, data: string | Uint8Array, mode?: number): Promise<void> {
  const draft = path.join(path.dirname(file), `.${path.basename(file)}.tmp`);
  await disk.remove(draft);
  await writeSynced(disk, draft, "wx", [typeof data === "string" ? Buffer.from(data) : data], mode);
  await moveDurably(disk, draft, file);
}

export function isAbsent(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";
}

/** Turns "no such file" into `undefined`. */
export function unlessAbsent<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) => {
    if (isAbsent(error)) return undefined;
    throw error;
  });
}

/** Whether `target` is `folder` or lies below it. Links are not followed. */
export const isWithin = (folder: string, target: string): boolean =>
  path.relative(folder, target).split(path.sep)[0] !== "..";
