import { plural } from "../../../src/platform/text/format.js";
import { describeLeft } from "../../../src/platform/text/reruns.js";
import type { RerunView } from "./views.js";

/** What an admin should know of a rerun, beside its state and its rows. */
export function notesOn(rerun: RerunView): string[] {
  const { state, error, objection, awaited, runs, runs_left = 0, left = [], only_losing } = rerun;
  if (error) return [error];
  return [
    ...(runs === undefined ? [] : describeLeft({ runs, runs_left, left })),
    ...only_losing.map((table) => `It takes old rows out of ${table}, and puts no new ones there.`),
    ...(objection && state !== "applied" ? [objection] : []),
    ...(awaited > 0 ? [`${plural(awaited, "artifact")} of it must still arrive.`] : []),
  ];
}
