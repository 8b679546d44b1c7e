// Starts reruns, and sees them to their end.
import { Fault } from "../../protocol/fault.js";
import type { RerunReport, RerunRequest } from "../../protocol/reruns.js";
import { isLive } from "../../src/pipeline/definition/plan.js";
import type { Runs } from "../../src/pipeline/runs/runs.js";
import type { SpokeNode } from "../node.js";
import { endRerun, failed, findRerun, type Rerun } from "./ending.js";
import { rerunTables } from "./schema.js";
import { verdictsFact } from "./verdicts.js";

/** Queues a rerun, unless it has been queued before. Returns the runs to wait for, in their order. */
async function queue(node: SpokeNode, runs: Runs, request: RerunRequest, isOrdered: boolean): Promise<string[]> {
  const known = await findRerun(node.db, { id: request.id });
  if (known) return [known.job];
  const inputs = { params: {}, interval: runs.present() };
  const { good } = await runs.definitions.entry(request.pipeline);
  const plan = good?.plan ?? (await runs.definitions.plan(request.pipeline, inputs, true));
  if (isLive(plan)) {
    const message = `Pipeline ${plan.name} listens to a live source, and what that hears is not kept once it is stored.`;
    throw new Fault("usage", "cannot_rerun", message, "Hide its bad rows on the hub with `hubward retract`.");
  }
  const readsTables = (await runs.holds.tablesOf(plan)).reads.length > 0;
  return node.db.transaction().execute(async (trx) => {
    // Only a run notes the artifacts that a rerun of another pipeline has put in its tables.
    const first = readsTables ? [(await runs.add(trx, plan, "after", inputs)).id] : [];
    const { id: job } = await runs.add(trx, plan, "rerun", inputs);
    const row = { id: request.id, pipeline: plan.name, request: JSON.stringify({ ...request, pipeline: plan.name }) };
    await rerunTables(trx)
      .insertInto("reruns")
      .values({ ...row, job, is_ordered: Number(isOrdered), report: null, adds: "[]", replaces: "[]" })
      .execute();
    return [...first, job];
  });
}

/** Called again with the same request, it waits for the same rerun. */
export async function rerun(
  node: SpokeNode,
  runs: Runs,
  request: RerunRequest,
  isOrdered: boolean,
): Promise<RerunReport> {
  if (!isOrdered && (await verdictsFact.read(node.db)) === undefined) {
    const message = "The hub has not said that it takes reruns. One that does not would show the rows twice.";
    throw new Fault("conflict", "hub_too_old", message, "Upgrade the hub to 0.2.0 or later, and sync with it once.");
  }
  const jobs = await queue(node, runs, request, isOrdered);
  for (;;) {
    const before = (await runs.queue.find(jobs.at(-1) as string))[0];
    for (const id of jobs) await runs.attempted(id);
    const [job] = await runs.queue.find(jobs.at(-1) as string);
    const current = (await findRerun(node.db, { id: request.id })) as Rerun;
    if (current.report) return current.report;
    if (job?.status !== "queued" && job?.status !== "running") {
      await node.db.transaction().execute((trx) => endRerun(node, trx, current, failed(current)));
    } else if (!runs.runner.serving || job.attempt === before?.attempt) {
      const message = `The rerun has not ended. ${JSON.parse(job.outcome ?? "{}").error?.message ?? ""}`.trim();
      throw new Fault("unavailable", "rerun_waits", message, `The daemon goes on with it: see run ${job.id}.`);
    }
  }
}
