import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { Fault } from "../../../protocol/fault.js";
import { stateFolder } from "../../../src/platform/folders.js";
import type { Report } from "../../../src/platform/http/progress.js";
import { tryLock } from "../../../src/platform/state/lock.js";
import { stateFile } from "../../../src/platform/state/state.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { moveDurably, writeDurably } from "../../../src/platform/system/disk.js";
import { hashFile } from "../../../src/platform/system/hash-file.js";
import type { System } from "../../../src/platform/system/system.js";
import {
  type ArchivedFile,
  copyChecked,
  dataFiles,
  type Manifest,
  manifestFile,
  objectFile,
  readManifest,
  snapshotsIn,
  syncFolders,
} from "./archive.js";

export interface BackupOptions {
  hub: string;
  secrets: boolean;
  /** How many snapshots to keep, this one included. */
  keep?: number;
  report?: Report;
  /** Throws if files may have been deleted since the state was copied. */
  checkHeld?(): void;
}

export interface BackedUp {
  snapshot: string;
  files: number;
  copied_files: number;
  copied_bytes: number;
  damaged: string[];
}

/** The folders that the state lists file by file, or that hold nothing to keep. */
const notSettings = ["data", "conflicts", "tables", "orphans", "state", "work", "lost+found"];

/** Whatever else is in the hub's directory: its settings, secrets, certificates and pipelines. */
function settingsFiles(dir: string, folder = ""): string[] {
  return fs.readdirSync(path.join(dir, folder), { withFileTypes: true }).flatMap((entry) => {
    const name = path.join(folder, entry.name);
    if (entry.name.startsWith(".") || notSettings.includes(name)) return [];
    if (entry.isDirectory()) return settingsFiles(dir, name);
    return fs.statSync(path.join(dir, name), { throwIfNoEntry: false })?.isFile() ? name : [];
  });
}

function refuseTarget(dir: string, archive: string, hub: string): void {
  const last = snapshotsIn(archive).at(-1);
  const owner = last === undefined ? hub : readManifest(archive, last).hub;
  const problem = `${archive}/`.startsWith(`${dir}/`)
    ? "is inside the hub's directory"
    : owner !== hub && `holds backups of the hub ${owner}`;
  if (problem) throw new Fault("usage", "bad_backup_dir", `${archive} ${problem}.`, "Name another folder.");
}

/** Drops all but the newest snapshots, and then the objects that none of those needs. */
async function prune({ disk }: System, archive: string, keep: number): Promise<void> {
  for (const name of snapshotsIn(archive).slice(0, -keep)) await disk.remove(manifestFile(archive, name));
  await disk.sync(path.join(archive, "snapshots"));
  const needed = new Set<string>();
  for (const { state, files } of snapshotsIn(archive).map((name) => readManifest(archive, name))) {
    for (const { sha256 } of [state, ...files, ...dataFiles(objectFile(archive, state.sha256))]) needed.add(sha256);
  }
  for (const prefix of fs.readdirSync(path.join(archive, "objects")).filter((name) => /^[0-9a-f]{2}$/.test(name))) {
    const folder = path.join(archive, "objects", prefix);
    for (const name of fs.readdirSync(folder)) if (!needed.has(name)) await disk.remove(path.join(folder, name));
  }
}

async function snapshot(system: System, dir: string, archive: string, options: BackupOptions): Promise<BackedUp> {
  const { disk } = system;
  const draft = path.join(stateFolder(archive), "hubward.db");
  await disk.remove(draft);
  // A reader in another process sees one moment of the state, and holds up no writer.
  const database = new Database(stateFile(dir), { readonly: true });
  try {
    database.prepare("VACUUM INTO ?").run(draft);
  } finally {
    database.close();
  }
  const created_at = new Date(system.clock.now()).toISOString();
  const number = Number.parseInt(snapshotsIn(archive).at(-1) ?? "0", 10) + 1;
  const name = `${String(number).padStart(6, "0")}-${created_at.replace(/[-:]|\.\d+/g, "")}`;
  const result: BackedUp = { snapshot: name, files: 0, copied_files: 0, copied_bytes: 0, damaged: [] };

  const files: ArchivedFile[] = [];
  for (const location of settingsFiles(dir).filter((file) => options.secrets || file !== "secrets.yaml")) {
    files.push({ location, ...(await hashFile(path.join(dir, location))) });
  }
  const progress = { label: "Backing up", done: 0, total: 0 };
  for (const { size } of dataFiles(draft)) progress.total += size;
  const save = async ({ location, sha256, size }: ArchivedFile): Promise<void> => {
    const target = objectFile(archive, sha256);
    result.files++;
    progress.done += size;
    options.report?.(progress);
    if (fs.statSync(target, { throwIfNoEntry: false })?.size === size) return;
    if (!(await copyChecked(disk, path.join(dir, location), target, sha256, 0o600)))
      return void result.damaged.push(location);
    result.copied_files++;
    result.copied_bytes += size;
  };
  await eachAtOnce(files, save);
  await eachAtOnce(dataFiles(draft), save);
  if (result.damaged.length > 0) options.checkHeld?.();

  const state = await hashFile(draft);
  await disk.sync(draft);
  await moveDurably(disk, draft, objectFile(archive, state.sha256));
  await syncFolders(disk, path.join(archive, "objects"));
  // The manifest goes last: a backup that was cut short has none, and the next one reuses its objects.
  const manifest: Manifest = { hubward_backup: 1, hub: options.hub, created_at, state, files, damaged: result.damaged };
  disk.makeFolder(path.join(archive, "snapshots"));
  await writeDurably(disk, manifestFile(archive, name), `${JSON.stringify(manifest, null, 2)}\n`);
  await disk.sync(archive);
  return result;
}

/** Adds a snapshot of the hub in `dir` to a backup folder. The caller keeps the hub from deleting files meanwhile. */
export async function backUp(system: System, dir: string, archive: string, options: BackupOptions): Promise<BackedUp> {
  refuseTarget(dir, archive, options.hub);
  for (const name of ["state", "objects"]) system.disk.makeFolder(path.join(archive, name), 0o700);
  const unlock = tryLock(archive);
  if (!unlock)
    throw new Fault("busy", "backup_running", `Another backup is writing to ${archive}.`, "Wait for it to end.");
  try {
    const result = await snapshot(system, dir, archive, options);
    // Older snapshots may have the only good copy of what is damaged.
    if (options.keep !== undefined && result.damaged.length === 0) await prune(system, archive, options.keep);
    return result;
  } finally {
    unlock();
  }
}
