import { Fault } from "../../../protocol/fault.js";
import { artifactsOfRun, findRun } from "../../records/ledger/runs.js";
import { retypeTablesOf } from "../../tables/catalog/columns.js";
import { countRows } from "../../tables/catalog/contents.js";
import {
  hiddenByReruns,
  type Retraction,
  reinstate,
  retract,
  setRunRetracted,
} from "../../tables/catalog/retractions.js";
import type { Engine } from "../../tables/engine.js";
import { findArtifact } from "./find.js";

export interface Retracted {
  /** Set when the target was a run. */
  run?: string;
  artifacts: number;
  rows: number;
  retracted: boolean;
  /** After an undo: the reruns that still hide some of it, which the counts leave out. */
  reruns?: string[];
}

/** Hides the rows of an artifact or of a whole run; with no `why`, shows them again. Nothing is deleted. */
export async function setRetracted(
  { node, db, catalog }: Engine,
  target: string,
  why?: Retraction,
): Promise<Retracted> {
  const one = await findArtifact(db, target).catch(Fault.from);
  if (one instanceof Fault && one.code !== "unknown_artifact") throw one;
  const isRun = one instanceof Fault;
  return catalog.current(async () => {
    const artifacts = one instanceof Fault ? await artifactsOfRun(db, target) : [one];
    const spoke_id = artifacts[0]?.spoke_id ?? (await findRun(db, target))?.spoke_id;
    if (spoke_id === undefined) {
      const remedy = "Give a row's _artifact, or a run's ID from `hubward trace` or the table hubward.runs.";
      throw new Fault("not_found", "unknown_artifact", `The hub has no artifact or run ${target}.`, remedy);
    }
    let ids = artifacts.map(({ id }) => id);
    let rows = 0;
    let hidden = new Map<number, string>();
    await db.transaction().execute(async (trx) => {
      await (why ? retract(trx, ids, why) : reinstate(trx, ids, node.system.clock.now()));
      await retypeTablesOf(trx, ids);
      await catalog.noteChanges(trx, ids);
      if (isRun) await setRunRetracted(trx, { spoke_id, run: target }, why);
      if (!why) hidden = await hiddenByReruns(trx, ids);
      ids = ids.filter((id) => !hidden.has(id));
      rows = await countRows(trx, ids);
    });
    const reruns = hidden.size > 0 ? [...new Set(hidden.values())] : undefined;
    return { ...(isRun && { run: target }), artifacts: ids.length, rows, retracted: why !== undefined, reruns };
  });
}
