// A segment that cannot be flushed is split by table, so that only one table's rows wait. The parts are written under
// other names, the segment is marked as flushed, and only then do they become segments.
import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import type { Disk } from "../../platform/system/disk.js";
import type { Rows } from "../../table/rows/rows.js";
import { originOf } from "./folder.js";
import { encodeEntry, recordOf, type Segment } from "./segment.js";

const unfinishedOf = (folder: string, name: string): string[] =>
  fs.readdirSync(folder).filter((other) => other.endsWith(".part") && originOf(other) === name);

/** Writes each table's rows durably, as a segment that does not count yet. */
export async function writeParts(disk: Disk, folder: string, name: string, tables: Map<string, Rows[]>): Promise<void> {
  for (const [table, writes] of tables) {
    const part = name.replace(/\.wal$/, `-${sha256(`${name} ${table}`).slice(0, 16)}.wal`);
    const entries = writes.map((rows) => encodeEntry({ tables: [rows] }));
    const file = await disk.open(path.join(folder, `${part}.part`), "w", 0o600);
    try {
      await file.write(...recordOf(part, entries), ...recordOf(part, []));
      await file.sync();
    } finally {
      await file.close();
    }
  }
  await disk.sync(folder);
}

/** For a segment that is not marked as flushed: it still has those rows itself. */
export async function dropParts(disk: Disk, folder: string, name: string): Promise<void> {
  const parts = unfinishedOf(folder, name);
  for (const part of parts) await disk.remove(path.join(folder, part));
  if (parts.length > 0) await disk.sync(folder);
}

/** For a segment that is marked as flushed. `found` hears of each new segment. */
export async function finishParts(
  disk: Disk,
  folder: string,
  name: string,
  found: (part: Segment) => void,
): Promise<void> {
  const parts = unfinishedOf(folder, name);
  for (const part of parts) {
    const to = path.join(folder, part.replace(/\.part$/, ""));
    await disk.rename(path.join(folder, part), to);
    found({ name: path.basename(to), size: fs.statSync(to).size });
  }
  if (parts.length > 0) await disk.sync(folder);
}
