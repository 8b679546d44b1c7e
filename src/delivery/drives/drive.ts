import fs from "node:fs";
import path from "node:path";
import { type BundleFormat, badBundle, formatHaving, idInName, layouts } from "../../../protocol/bundle/layout.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { isClutter } from "../../../protocol/names.js";
import { type Disk, moveDurably, writeDurably, writeSynced } from "../../platform/system/disk.js";
import { formatBytes } from "../../platform/text/format.js";
import { onDrive } from "./modes.js";

/** A bundle's folder, as far as the names in it tell. */
export interface Found {
  folder: string;
  /** The ID in the folder's name. */
  id?: string;
  /** Unset while it has no manifest. */
  format?: BundleFormat;
  /** The format of its ack, if it has one. A folder written by `--ack-to` has nothing else. */
  ack?: BundleFormat;
}

const searchDepth = 3;
const mostNames = 200_000;

function recognise(folder: string, names: string[], isNamed: boolean): Found | undefined {
  const found = {
    folder,
    id: idInName(path.basename(folder)),
    format: formatHaving("manifest", names),
    ack: formatHaving("ack", names),
  };
  // Other programs have a manifest.json too, and one at the top of a drive must not hide the bundles beside it.
  const alone = isNamed && !names.some(idInName) && (found.format ?? found.ack);
  return found.id || (found.format && formatHaving("entries", names)) || alone ? found : undefined;
}

/** The bundle at `root`, or those up to three folders below it. Links are not followed. */
export async function findBundles(root: string, skip: (folder: string) => boolean = () => false): Promise<Found[]> {
  async function search(folder: string, depth: number): Promise<Found[]> {
    const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
      if (depth === 0 && codeOf(error) === "ENOTDIR") {
        throw new Fault("usage", "not_a_folder", `${root} is a file.`, "Name a bundle's folder, or the drive.");
      }
      // A drive may hold other people's folders.
      if (depth === 0 || idInName(path.basename(folder))) throw error;
      return [];
    });
    const names = entries.map(({ name }) => name);
    const bundle = recognise(folder, names, depth === 0);
    if (bundle || depth === searchDepth) return bundle ? [bundle] : [];
    const found: Found[] = [];
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const child = path.join(folder, entry.name);
      if (entry.isDirectory() && !isClutter(entry.name) && !skip(child))
        found.push(...(await search(child, depth + 1)));
    }
    return found;
  }
  return search(root, 0);
}

/** The size of each file in a bundle, by its name there. Only `tree` may be a folder, and nothing a link. */
export async function listFiles(folder: string, tree?: string): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  const todo = [""];
  let count = 0;
  for (let parent = todo.pop(); parent !== undefined; parent = todo.pop()) {
    for await (const entry of await fs.promises.opendir(path.join(folder, parent))) {
      const name = path.posix.join(parent, entry.name);
      if (++count > mostNames) throw badBundle(name, `the bundle has over ${mostNames} files and folders.`);
      // A spoke never ships such a name, whatever the format.
      if (isClutter(entry.name)) continue;
      const stat = fs.lstatSync(path.join(folder, name), { throwIfNoEntry: false });
      if (stat?.isFile()) sizes.set(name, stat.size);
      else if (stat?.isDirectory() && (parent !== "" || name === tree)) todo.push(name);
      else throw undeclared(name, stat?.isDirectory() ? "a folder" : "a link or special file");
    }
  }
  return sizes;
}

export function undeclared(name: string, what = "a file"): Fault {
  return badBundle(name, `it is ${what} that the manifest does not declare.`, "Take it out of the bundle's folder.");
}

export function unfinished(): Fault {
  const remedy = "Plug the drive into the spoke and export again: it continues where it stopped.";
  return badBundle(layouts.plain.manifest, "it is missing, so the export did not finish.", remedy, "unfinished_bundle");
}

/** A manifest or an ack. Opening it neither follows a link nor waits on a pipe. */
export async function readSmall(folder: string, name: string, limit: number): Promise<Buffer> {
  const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
  const handle = await fs.promises.open(path.join(folder, name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK).catch((error) => {
    throw codeOf(error) === "EACCES" ? error : badBundle(name, `it cannot be read (${messageOf(error)}).`);
  });
  try {
    const stat = await handle.stat();
    if (!stat.isFile() || stat.size > limit) throw badBundle(name, `it is not a plain file of at most ${limit} bytes.`);
    return await handle.readFile();
  } finally {
    await handle.close();
  }
}

/** A file that goes back to the spoke beside its ack. */
export interface DriveFile {
  name: string;
  size: number;
  read(offset: number): AsyncIterable<Buffer>;
}

/** Puts the files of a spoke's orders beside its ack. Returns a warning for each that could not be written. */
export async function writeEnclosures(realDisk: Disk, ack: string, files: DriveFile[]): Promise<string[]> {
  const disk = onDrive(realDisk);
  const warnings: string[] = [];
  for (const { name, size, read } of files) {
    const [file, draft] = [name, `.${name}.tmp`].map((one) => path.join(path.dirname(ack), one)) as [string, string];
    try {
      await disk.remove(draft);
      await writeSynced(disk, draft, "wx", read(0));
      await moveDurably(disk, draft, file);
    } catch (error) {
      await disk.remove(draft).catch(() => {});
      const remedy = "Its order waits for the link or the next drive.";
      warnings.push(`A file of ${formatBytes(size)} for the spoke was not written (${messageOf(error)}). ${remedy}`);
    }
  }
  return warnings;
}

/** Writes an ack into its bundle's folder or, given `ackTo`, into a folder of the same name there. */
export async function writeAck(
  disk: Disk,
  { folder, format, id }: { folder: string; format: BundleFormat; id: string },
  ack: Buffer,
  ackTo?: string,
): Promise<string> {
  const name = idInName(path.basename(folder)) === id ? path.basename(folder) : `bundle-${id}`;
  const target = ackTo === undefined ? folder : path.join(ackTo, name);
  if (fs.lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink()) {
    throw new Fault("usage", "path_not_allowed", `${target} is a link.`, "Remove it, or name another folder.");
  }
  for (const changed of onDrive(disk).makeFolder(target)) await disk.sync(changed);
  const file = path.join(target, layouts[format].ack);
  await writeDurably(onDrive(disk), file, ack);
  return file;
}

/** Puts the bundle's folder before the name of the file that a fault is about. */
export function inFolder(folder: string, error: unknown): Fault {
  const fault = Fault.from(error);
  if (typeof fault.details.file !== "string") return fault;
  return new Fault(fault.kind, fault.code, `${folder}${path.sep}${fault.message}`, fault.remedy, {
    details: fault.details,
  });
}
