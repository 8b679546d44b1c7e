import fs from "node:fs/promises";
import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { plural } from "../../src/platform/text/format.js";
import type { SqlProcess } from "../../src/sql/engine/pool.js";
import { type CatalogFile, fileName } from "../tables/catalog/files.js";
import type { Engine } from "../tables/engine.js";

const remedy = "Run `hubward verify`. Until it is whole again, queries answer from the other files and say so.";

async function absentAmong(files: Map<string, CatalogFile>): Promise<CatalogFile[]> {
  const absent: CatalogFile[] = [];
  for (const [local, file] of files) await fs.access(local).catch(() => absent.push(file));
  return absent;
}

/** An empty folder is what a disk that is not mounted looks like. */
async function folderAway({ node: { store } }: Engine, absent: CatalogFile[]): Promise<Fault | undefined> {
  for (const top of new Set(absent.map(({ location }) => location.split("/", 1)[0] as string))) {
    if (!top || !store.uriOf(top).startsWith("file:")) continue;
    const folder = store.pathOf(top);
    if ((await fs.readdir(folder).catch(() => [])).length > 0) continue;
    const message = `The hub's folder ${folder} is missing, empty or closed to this user, so its files cannot be read.`;
    const what = "Mount it or put it back. If its files are gone for good, run `hubward verify --repair`.";
    return new Fault("integrity", "unreadable_file", message, what);
  }
  return undefined;
}

function commonFolder(files: CatalogFile[]): string {
  let folder = path.dirname(files[0]?.location ?? "");
  while (folder !== "." && !files.every(({ location }) => location.startsWith(`${folder}/`)))
    folder = path.dirname(folder);
  return folder === "." ? "the hub's store" : `${folder}/`;
}

/**
 * If files are why a query failed, says which, and leaves them out of later answers until they are whole again.
 * `files` are by local path.
 */
export async function blame(
  engine: Engine,
  child: SqlProcess,
  files: Map<string, CatalogFile>,
  error: Fault,
): Promise<Fault> {
  const absent = await absentAmong(files);
  const away = await folderAway(engine, absent);
  if (away) return away;
  if (absent.length > 1) {
    await engine.catalog.noteAbsent(absent, "the file is missing");
    const message = `${plural(absent.length, "file")} are missing from ${commonFolder(absent)}.`;
    return new Fault("integrity", "unreadable_file", message, `Put the folder back. ${remedy}`);
  }
  const locals = [...files.keys()];
  const message = error.message.replace(/\[([[*?])\]/g, "$1");
  const local = locals.find((name) => message.includes(name)) ?? (await child.call("findDamaged", locals));
  const file = files.get(local ?? "");
  const problem = file && (await engine.catalog.recheck(file));
  if (!problem) return new Fault(error.kind, error.code, error.message, error.remedy);
  return new Fault("integrity", "unreadable_file", `${fileName(file)} cannot be read: ${problem}`, remedy);
}
