import type { RerunReport } from "../../../protocol/reruns.js";
import { plural } from "./format.js";

/** What a rerun has left as it was, and why. */
export function describeLeft({ runs, runs_left, left }: Pick<RerunReport, "runs" | "runs_left" | "left">): string[] {
  if (runs + runs_left === 0) return ["The device has no note of such a run that read anything."];
  return [
    ...(runs_left > 0
      ? [`${plural(runs_left, "run")} could not be read again whole. Any old rows of those stay.`]
      : []),
    ...left.map(({ source, reason }) => `Left out ${source}: ${reason.replace(/\.$/, "")}.`),
  ];
}

export function describeReport(report: RerunReport): string[] {
  const done = `Read ${plural(report.runs, "run")} again, which gave ${plural(report.rows, "row")}.`;
  return [...(report.runs > 0 ? [done] : []), ...describeLeft(report)];
}
