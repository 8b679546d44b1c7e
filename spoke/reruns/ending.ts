import type { Entry } from "../../protocol/ledger.js";
import type { RerunPart, RerunReport, RerunRequest } from "../../protocol/reruns.js";
import type { State } from "../../src/platform/state/state.js";
import type { SpokeNode } from "../node.js";
import { rerunTables } from "./schema.js";

export interface Rerun {
  request: RerunRequest;
  isOrdered: boolean;
  job: string;
  /** Set once it has ended. */
  report?: RerunReport;
}

type Paths = Pick<RerunPart, "adds" | "replaces">;

/** A path has up to 1 KiB, and an entry 256. */
const pathsPerEntry = 100;

export async function findRerun(db: State, by: { id: string } | { job: string }): Promise<Rerun | undefined> {
  const all = rerunTables(db).selectFrom("reruns").select(["request", "is_ordered", "job", "report"]);
  const row = await all.where((one) => one.and(by)).executeTakeFirst();
  if (!row) return undefined;
  const report = row.report === null ? undefined : JSON.parse(row.report);
  return { request: JSON.parse(row.request), isOrdered: row.is_ordered === 1, job: row.job, report };
}

export function failed({ isOrdered }: Rerun, message = "It was cancelled on the device."): RerunReport {
  return { ordered: isOrdered, error: message.slice(0, 2000), runs: 0, runs_left: 0, rows: 0, left: [] };
}

/** Records how a rerun ended, and tells the hub. */
export async function endRerun(
  { ledger, system }: SpokeNode,
  trx: State,
  { request, isOrdered }: Rerun,
  report: RerunReport,
  { adds, replaces }: Paths = { adds: [], replaces: [] },
): Promise<void> {
  await rerunTables(trx)
    .updateTable("reruns")
    .set({ report: JSON.stringify(report), adds: JSON.stringify(adds), replaces: JSON.stringify(replaces) })
    .where("id", "=", request.id)
    .execute();
  // The hub waits for nothing, and there is nothing to accept.
  if (!isOrdered && report.runs === 0) return;
  const parts: (Paths & { report?: RerunReport })[] = [];
  for (let at = 0; at < Math.max(adds.length, replaces.length); at += pathsPerEntry)
    parts.push({ replaces: replaces.slice(at, at + pathsPerEntry), adds: adds.slice(at, at + pathsPerEntry) });
  parts.push({ replaces: [], adds: [], report });
  const at = Math.floor(system.clock.now());
  await ledger.append(
    trx,
    parts.map((paths, part): Entry => ({ kind: "rerun", at, ...request, part, ...paths })),
  );
}
