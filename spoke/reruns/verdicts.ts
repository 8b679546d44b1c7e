// Which of the spoke's artifacts count, by what the hub has decided about its reruns.
import { z } from "zod";
import { type RerunVerdict, rerunVerdict } from "../../protocol/reruns.js";
import { Fact } from "../../src/delivery/fact.js";
import type { Quarantine } from "../../src/pipeline/runs/quarantine.js";
import type { State } from "../../src/platform/state/state.js";
import { rerunTables } from "./schema.js";

/** Unset until the hub has spoken of reruns, which a 0.1.0 hub never does. */
export const verdictsFact = new Fact("rerun_verdicts", z.array(rerunVerdict));

/** A spoke that has done no rerun only needs to hear once that its hub takes them. */
export async function wantsVerdicts(db: State): Promise<boolean> {
  if (await rerunTables(db).selectFrom("reruns").select("id").limit(1).executeTakeFirst()) return true;
  return (await verdictsFact.read(db)) === undefined;
}

/** A drive can bring an older verdict late. */
export async function takeVerdicts(trx: State, told: RerunVerdict[]): Promise<void> {
  const all = [...((await verdictsFact.read(trx)) ?? []), ...told].sort((a, b) => a.turn - b.turn);
  await verdictsFact.write(trx, [...new Map(all.map((verdict) => [verdict.id, verdict])).values()]);
}

/** `hidden` are out of the tables. `doubtful` are in them until an admin accepts a rerun. */
export async function standingOf(db: State): Promise<{ hidden: Set<string>; doubtful: Set<string> }> {
  const reruns = await rerunTables(db).selectFrom("reruns").select(["id", "is_ordered", "adds", "replaces"]).execute();
  const verdicts = reruns.length > 0 ? await verdictsFact.read(db) : [];
  const [hidden, doubtful] = [new Set<string>(), new Set<string>()];
  for (const { id, is_ordered, adds, replaces } of reruns) {
    const accepted = verdicts?.find((verdict) => verdict.id === id)?.accepted ?? (is_ordered ? true : undefined);
    for (const path of JSON.parse(accepted ? replaces : adds)) hidden.add(path);
    if (accepted === undefined) for (const path of JSON.parse(replaces)) doubtful.add(path);
  }
  return { hidden, doubtful };
}

/** Replaying rows that a rerun has read too would store them twice. */
export async function suspendRejects(trx: State, quarantine: Quarantine): Promise<void> {
  const { hidden, doubtful } = await standingOf(trx);
  await quarantine.suspend(trx, (artifact) => hidden.has(artifact) || doubtful.has(artifact));
}
