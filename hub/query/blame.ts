import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { fileProblem } from "../../src/platform/system/hash-file.js";
import { plural } from "../../src/platform/text/format.js";
import type { SqlProcess } from "../../src/sql/engine/pool.js";
import { absentAmong, folderAway } from "../tables/catalog/absent.js";
import { type CatalogFile, fileName } from "../tables/catalog/files.js";
import type { Engine } from "../tables/engine.js";

const remedy = "Run `hubward verify`. Until it is whole again, queries answer from the other files and say so.";

/** Files could not be decoded as their spoke sent them. They are left out now, so the query can begin again. */
export class BadOnArrival extends Fault {}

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
  const { store } = engine.node;
  const absent = await absentAmong(store, [...files.values()]);
  const away = await folderAway(store, absent);
  if (away) return away;
  if (absent.length > 1) {
    await engine.catalog.noteAbsent(absent, "the file is missing");
    const message = `${plural(absent.length, "file")} are missing from ${commonFolder(absent)}.`;
    return new Fault("integrity", "unreadable_file", message, `Put the folder back. ${remedy}`);
  }
  const locals = [...files.keys()];
  const message = error.message.replace(/\[([[*?])\]/g, "$1");
  const local = locals.find((name) => message.includes(name)) ?? (await child.call("findDamaged", locals, 1))[0];
  const file = files.get(local ?? "");
  const problem = file && (await engine.catalog.recheck(file));
  if (!local || !problem) return new Fault(error.kind, error.code, error.message, error.remedy);
  const said = ["integrity", "unreadable_file", `${fileName(file)} cannot be read: ${problem}`, remedy] as const;
  if (file.path === null || (await fileProblem(local, file.sha256))) return new Fault(...said);

  // A writer that made one such file has likely made more.
  const alike = [...files].flatMap(([name, other]) =>
    other !== file && other.spoke_id === file.spoke_id && other.layout_id === file.layout_id ? name : [],
  );
  for (const name of await child.call("findDamaged", alike, alike.length)) {
    await engine.catalog.recheck(files.get(name) as CatalogFile);
  }
  return new BadOnArrival(...said);
}
