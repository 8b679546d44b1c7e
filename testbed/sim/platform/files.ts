import fs from "node:fs";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import { diskBytes, type SimDisk } from "../disk.js";
import { real } from "./real-files.js";
import { diskOf, later } from "./stage.js";

// biome-ignore lint/suspicious/noExplicitAny: each takes the arguments of the function that it stands in for
type StandIn = (disk: SimDisk, file: string, ...more: any[]) => unknown;

const steadyRoot = "/proc/self/cwd";

function write(disk: SimDisk, file: string, data: string | Uint8Array, flag: string, mode?: fs.Mode): void {
  const descriptor = disk.open(file, flag, mode);
  try {
    disk.append(descriptor, typeof data === "string" ? Buffer.from(data) : data);
  } finally {
    real.closeSync(descriptor);
  }
}

function makeFolders(disk: SimDisk, folder: string, mode?: fs.Mode): string | undefined {
  if (real.statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const first = makeFolders(disk, path.dirname(folder), mode);
  disk.makeFolder(folder, mode);
  return first ?? folder;
}

function stat(disk: SimDisk, file: string, options?: { throwIfNoEntry?: false }): fs.Stats | undefined {
  const found = real.lstatSync(file, options);
  return found && disk.retime(found);
}

const blocking: Record<string, StandIn> = {
  stat,
  lstat: stat,
  statfs: ({ free }) => ({ bsize: 1, blocks: diskBytes, bfree: free, bavail: free }),
  writeFile: (disk, file, data, options) => write(disk, file, data, options?.flag ?? "w", options?.mode),
  appendFile: (disk, file, data) => write(disk, file, data, "a"),
  mkdir: (disk, folder, options) =>
    options?.recursive ? makeFolders(disk, folder, options.mode) : disk.makeFolder(folder, options?.mode),
  rename: (disk, from, to) => disk.rename(from, to),
  unlink: (disk, file) => disk.remove(file),
  rm: (disk, target, options) => (real.existsSync(target) || !options?.force ? disk.remove(target) : undefined),
  // For a folder that is not empty, the real call gives the right error.
  rmdir: (disk, folder) => (real.readdirSync(folder).length === 0 ? disk.remove(folder) : real.rmdirSync(folder)),
  // Sorted, where a filesystem's own order differs from one machine to the next.
  opendir(_, folder) {
    const entries = real.readdirSync(folder, { withFileTypes: true });
    async function* all(): AsyncGenerator<fs.Dirent> {
      yield* entries;
    }
    return { readSync: () => entries.shift() ?? null, closeSync() {}, [Symbol.asyncIterator]: all };
  },
};

/** The part of a `FileHandle` that the product uses. Its writes go to the end of the file. */
function open(disk: SimDisk, file: string, flags: string | number = "r", mode?: fs.Mode): object {
  const writes = typeof flags === "string" && !flags.startsWith("r");
  const descriptor = writes ? disk.open(file, flags, mode) : real.openSync(file, "r");
  let isOpen = true;
  const close = (): void => {
    if (isOpen) real.closeSync(descriptor);
    isOpen = false;
  };
  const forget = disk.owner?.life.onEnd(close);
  const append = (bytes: Uint8Array): Promise<{ bytesWritten: number }> =>
    later(disk, () => disk.append(descriptor, bytes)).then(() => ({ bytesWritten: bytes.length }));
  const sync = (): Promise<void> => later(disk, () => disk.sync(descriptor, file));
  return {
    ...{ sync, datasync: sync, write: append, writeFile: append },
    writev: (chunks: Uint8Array[]) => append(Buffer.concat(chunks)),
    read: (buffer: Buffer, offset: number, length: number, at: number) =>
      later(disk, () => ({ buffer, bytesRead: isOpen ? real.readSync(descriptor, buffer, offset, length, at) : 0 })),
    readFile: () => later(disk, () => real.readFileSync(descriptor)),
    stat: async () => disk.retime(real.fstatSync(descriptor)),
    async close() {
      close();
      forget?.();
    },
  };
}

function readStream(disk: SimDisk, file: string, { start = 0 } = {}): Readable {
  async function* whole(): AsyncGenerator<Buffer> {
    yield await later(disk, () => real.readFileSync(file).subarray(start));
  }
  return Readable.from(whole());
}

function writeStream(disk: SimDisk, file: string): Writable {
  write(disk, file, "", "w");
  return new Writable({
    write: (chunk, _, done) => void later(disk, () => write(disk, file, chunk, "a")).then(() => done(), done),
  });
}

/**
 * A name for a file that is the same in every process, unlike that of the simulator's folder, which is its working
 * directory. A source's name goes into the ledger, where it changes what compression makes of it.
 */
export const bySteadyName = (file: string): string => file.replace(process.cwd(), steadyRoot);

function byRealName<T>(file: T): T {
  return typeof file === "string" && file.startsWith(steadyRoot)
    ? (file.replace(steadyRoot, process.cwd()) as T)
    : file;
}

function replace(target: object, name: string, standIn: StandIn): void {
  const original = Reflect.get(target, name);
  Reflect.set(target, name, (given: string, ...more: unknown[]) => {
    const file = byRealName(given);
    const disk = diskOf(file);
    return disk ? standIn(disk, file, ...more) : original(file, ...more);
  });
}

/** Sends what is done to a simulated disk through its `SimDisk`, and keeps it out of the thread pool. */
export function simulateFiles(): void {
  for (const [name, standIn] of Object.entries(blocking)) replace(fs, `${name}Sync`, standIn);
  for (const name of [...Object.keys(blocking), "readdir", "readFile", "realpath", "access"]) {
    const inTurn = (...args: unknown[]): unknown =>
      later(diskOf(byRealName(args[0])), () => Reflect.get(fs, `${name}Sync`)(...args));
    Reflect.set(fs.promises, name, inTurn);
  }
  replace(fs, "openAsBlob", (disk, file) => later(disk, () => new Blob([real.readFileSync(file)])));
  replace(fs, "createReadStream", readStream);
  replace(fs, "createWriteStream", writeStream);
  replace(fs.promises, "open", (disk, file, flags, mode) => later(disk, () => open(disk, file, flags, mode)));
}
