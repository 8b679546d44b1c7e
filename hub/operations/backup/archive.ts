// A backup folder holds each content once in objects/, and a manifest for each backup in snapshots/.

import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { z } from "zod";
import { Fault, parseJsonOr } from "../../../protocol/fault.js";
import { pathProblem, sha256Hex } from "../../../protocol/names.js";
import { type Disk, isAbsent } from "../../../src/platform/system/disk.js";
import { readBlocks } from "../../../src/platform/system/hash-file.js";
import { originalsSql } from "../../records/views.js";
import { mergedFilesSql } from "../../tables/catalog/files.js";

const content = z.object({ sha256: sha256Hex, size: z.int().min(0) });
const stored = content.extend({
  location: z.string().refine((name) => name.split("/").every((part) => !pathProblem(part))),
});
export type ArchivedFile = z.infer<typeof stored>;

const manifest = z.object({
  hubward_backup: z.literal(1),
  hub: z.string(),
  created_at: z.string(),
  /** The state database, which lists the data files. */
  state: content,
  /** Settings, secrets and pipelines. */
  files: z.array(stored),
  /** Locations that were already missing or damaged on the hub. */
  damaged: z.array(z.string()),
});
export type Manifest = z.infer<typeof manifest>;

export const objectFile = (archive: string, sha256: string): string =>
  path.join(archive, "objects", sha256.slice(0, 2), sha256);
export const manifestFile = (archive: string, name: string): string => path.join(archive, "snapshots", `${name}.json`);

/** Oldest first. */
export function snapshotsIn(archive: string): string[] {
  const folder = path.join(archive, "snapshots");
  return (fs.existsSync(folder) ? fs.readdirSync(folder) : [])
    .flatMap((file) => /^(\d.*)\.json$/.exec(file)?.[1] ?? [])
    .sort();
}

export function damagedBackup(problem: string): Fault {
  const remedy = "Restore another snapshot with --snapshot, or use another copy of the backup.";
  return new Fault("integrity", "damaged_backup", `The backup is damaged: ${problem}.`, remedy);
}

export function readManifest(archive: string, name: string): Manifest {
  const file = manifestFile(archive, name);
  return parseJsonOr(manifest, fs.readFileSync(file, "utf8"), (problem) => damagedBackup(`${file}: ${problem}`));
}

/** Every data file that a copy of the state refers to. */
export function* dataFiles(stateCopy: string): Generator<ArchivedFile> {
  const database = new Database(stateCopy, { readonly: true });
  try {
    for (const row of database.prepare(`${originalsSql} UNION ALL ${mergedFilesSql}`).iterate()) {
      const file = stored.safeParse(row);
      if (!file.success) throw damagedBackup(`its state lists the file ${JSON.stringify(row)}`);
      yield file.data;
    }
  } finally {
    database.close();
  }
}

/** Copies a file if it has the hash, so that `to` is whole or absent. The caller syncs the folder. */
export async function copyChecked(
  disk: Disk,
  from: string,
  to: string,
  sha256: string,
  mode?: number,
): Promise<boolean> {
  const draft = path.join(path.dirname(to), `.${crypto.randomUUID()}.tmp`);
  disk.makeFolder(path.dirname(to));
  const output = await disk.open(draft, "wx", mode);
  try {
    const hash = createHash("sha256");
    for await (const block of readBlocks(from)) {
      hash.update(block);
      await output.write(block);
    }
    if (hash.digest("hex") !== sha256) return false;
    await output.sync();
    await disk.rename(draft, to);
    return true;
  } catch (error) {
    if (isAbsent(error)) return false;
    throw error;
  } finally {
    await output.close();
    await disk.remove(draft);
  }
}

/** Makes the names in a tree durable. */
export async function syncFolders(disk: Disk, folder: string): Promise<void> {
  for (const entry of await fs.promises.readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await syncFolders(disk, path.join(folder, entry.name));
  }
  await disk.sync(folder);
}
