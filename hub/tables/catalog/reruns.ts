// Swaps a rerun's rows for the old ones, and back.
import type { RerunReport } from "../../../protocol/reruns.js";
import { changeRerun, lastSwap, noteSwapped, type RerunRow, rerunPages } from "../../records/reruns/reruns.js";
import { recordChanges } from "./changes.js";
import { retypeTablesOf } from "./columns.js";
import { carryErasures } from "./erased.js";
import { retractForReruns } from "./retractions.js";
import type { CatalogDb } from "./schema.js";

/** How many of a rerun's new artifacts are not yet readable parts of a table. `most` ends the count early. */
export async function countAwaited(db: CatalogDb, rerun: RerunRow, most = Infinity): Promise<number> {
  let awaited = 0;
  for await (const { paths, artifacts } of rerunPages(db, rerun, "adds")) {
    const ids = artifacts.filter(({ state }) => state === "held").map(({ id }) => id);
    const readable = db
      .selectFrom("catalog_artifacts as part")
      .leftJoin("catalog_files as file", "file.id", "part.file_id")
      .select("part.artifact_id")
      .where("part.artifact_id", "in", [0, ...ids])
      .where("file.problem", "is", null);
    awaited += paths.length - (await readable.execute()).length;
    if (awaited >= most) break;
  }
  return awaited;
}

export const isWanted = ({ accepted, is_told, report }: RerunRow): boolean =>
  accepted === 1 && is_told === 1 && (JSON.parse(report ?? "{}") as RerunReport).error === undefined;

/** Brings the tables in line with the verdict. Call it in one of the catalog's changes. */
export async function swapRerun(trx: CatalogDb, rerun: RerunRow, now: number): Promise<void> {
  const isShown = isWanted(rerun);
  if (Number(isShown) !== rerun.is_shown)
    await changeRerun(trx, rerun, { is_shown: Number(isShown), swap: (await lastSwap(trx)) + 1 });
  await noteSwapped(trx, rerun);
  const ids = { adds: [] as number[], replaces: [] as number[] };
  let changed: number[] = [];
  for (const role of ["replaces", "adds"] as const) {
    for await (const { artifacts } of rerunPages(trx, rerun, role)) {
      ids[role].push(...artifacts.map(({ id }) => id));
      changed = changed.concat(await retractForReruns(trx, artifacts, now));
    }
  }
  if (isShown) await carryErasures(trx, ids.replaces, ids.adds);
  await retypeTablesOf(trx, changed);
  await recordChanges(trx, changed);
}
