import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { stateFolder } from "../../../src/platform/folders.js";
import type { Report } from "../../../src/platform/http/progress.js";
import { settingsFile } from "../../../src/platform/settings/file.js";
import { stateFile } from "../../../src/platform/state/state.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { fileProblem } from "../../../src/platform/system/hash-file.js";
import type { System } from "../../../src/platform/system/system.js";
import { plural } from "../../../src/platform/text/format.js";
import {
  type ArchivedFile,
  copyChecked,
  damagedBackup,
  dataFiles,
  objectFile,
  readManifest,
  snapshotsIn,
  syncFolders,
} from "./archive.js";

export interface RestoreOptions {
  snapshot?: string;
  /** Checks every hash, and writes nothing. */
  check?: boolean;
  /** Finishes even if some data files are damaged. */
  partial?: boolean;
  report?: Report;
}

export interface Restored {
  snapshot: string;
  hub: string;
  created_at: string;
  files: number;
  bytes: number;
  /** Locations that could not be restored. */
  damaged: string[];
}

function chooseSnapshot(archive: string, wanted = ""): string {
  const all = snapshotsIn(archive);
  const name = all.findLast((one) => one.startsWith(wanted) || Number.parseInt(one, 10) === Number(wanted));
  if (name) return name;
  const remedy = all.length > 0 ? `It has ${all.slice(-10).join(", ")}.` : "Name a folder that `hubward backup` wrote.";
  throw new Fault("not_found", "no_backup", `${archive} has no snapshot${wanted && ` ${wanted}`}.`, remedy);
}

/** Makes `dir` the hub that a snapshot holds, checking every file against its hash. */
export async function restore(
  { disk }: System,
  archive: string,
  dir: string,
  options: RestoreOptions = {},
): Promise<Restored> {
  const snapshot = chooseSnapshot(archive, options.snapshot);
  const { hub, created_at, state, files, damaged: neverSaved } = readManifest(archive, snapshot);
  if (!options.check && fs.existsSync(settingsFile(dir))) {
    const remedy = "Name a new directory with --dir. A restore never overwrites a node.";
    throw new Fault("usage", "already_initialized", `${dir} is already a Hubward directory.`, remedy);
  }
  const result: Restored = { snapshot, hub, created_at, files: 0, bytes: 0, damaged: [] };
  const progress = { label: options.check ? "Checking" : "Restoring", done: 0, total: 0 };

  async function put({ location, sha256, size }: ArchivedFile, mode?: number): Promise<boolean> {
    const object = objectFile(archive, sha256);
    const isWhole = options.check
      ? !(await fileProblem(object, sha256))
      : await copyChecked(disk, object, path.join(dir, location), sha256, mode);
    if (!isWhole) return false;
    result.files++;
    progress.done = result.bytes += size;
    options.report?.(progress);
    return true;
  }
  async function putVital(file: ArchivedFile): Promise<void> {
    if (!(await put(file, 0o600)))
      throw damagedBackup(`its copy of ${file.location} is missing or does not match its hash`);
  }

  if (!options.check) {
    disk.makeFolder(dir);
    disk.makeFolder(stateFolder(dir), 0o700);
    // A log left by another database would be replayed into this one.
    for (const suffix of ["-wal", "-shm"]) await disk.remove(`${stateFile(dir)}${suffix}`);
  }
  await putVital({ location: path.relative(dir, stateFile(dir)), ...state });
  const stateCopy = objectFile(archive, state.sha256);
  for (const { size } of [state, ...dataFiles(stateCopy)]) progress.total += size;
  const objects = new Map<string, string>();
  await eachAtOnce(dataFiles(stateCopy), async (file) => {
    if (await put(file)) return;
    result.damaged.push(file.location);
    objects.set(file.location, objectFile(archive, file.sha256));
  });
  const rotten = result.damaged.filter((location) => !neverSaved.includes(location));
  if (rotten.length > 0 && !options.partial) {
    const message = `The backup is damaged: it has no good copy of ${plural(rotten.length, "file")}: ${rotten.slice(0, 10).join(", ")}.`;
    const copies = rotten.slice(0, 10).map((location) => objects.get(location));
    const mending = `If the hub still has them, delete ${copies.join(" ")} and back up again.`;
    const remedy = `Use another copy of the backup, or restore the rest with --partial. ${mending}`;
    throw new Fault("integrity", "damaged_backup", message, remedy);
  }
  // The settings go last: they are what makes the directory a node.
  const isSettings = ({ location }: ArchivedFile): boolean => path.join(dir, location) === settingsFile(dir);
  for (const file of files.filter((one) => !isSettings(one))) await putVital(file);
  if (!options.check) await syncFolders(disk, dir);
  for (const file of files.filter(isSettings)) await putVital(file);
  if (!options.check) await disk.sync(dir);
  return result;
}
