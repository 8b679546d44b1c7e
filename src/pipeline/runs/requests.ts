// What people and scripts ask of runs, behind the routes.
import { Fault } from "../../../protocol/fault.js";
import type { ParamValue } from "../definition/file-schema.js";
import { type Plan, redactFault } from "../definition/plan.js";
import { parseInstant } from "../definition/references.js";
import type { Daemon, StepPreview } from "../engine/task.js";
import type { Browsed } from "../listening/source.js";
import type { Job } from "../queue/queue.js";
import { everyTimetable } from "../queue/timetable.js";
import type { Interval } from "../step.js";
import { requestOf } from "./run-record.js";
import type { Runs } from "./runs.js";
import { tablesOf } from "./schema.js";
import { timetableOf } from "./triggers.js";

export interface Asked {
  params: Record<string, ParamValue>;
  from?: string;
  to?: string;
}

const maxBackfillRuns = 10_000;
const previewTimeoutMs = 60_000;
const refuse = (code: string, message: string, remedy: string): Fault => new Fault("usage", code, message, remedy);
const readsByTime = (plan: Plan): boolean =>
  plan.usesInterval || plan.steps.some(({ kind, lookup }) => !lookup && /^read_(files|table)$/.test(kind));

function givenInterval({ from = "", to = "" }: Asked): Interval {
  const [start, end] = [from, to].map(parseInstant);
  if (start !== undefined && end !== undefined && start < end) return { from: start, to: end };
  const remedy = "Give both --from and a later --to, like 2026-03-01 or 2026-03-01T12:00:00Z.";
  throw refuse("bad_interval", `From "${from}" to "${to}" is not an interval.`, remedy);
}

/** A run by hand covers the interval that it is given, or else the time since the last scheduled one. */
async function planByHand(runs: Runs, name: string, asked: Asked): Promise<{ plan: Plan; interval: Interval }> {
  const present = runs.present();
  const draft = await runs.definitions.plan(name, { params: asked.params, interval: present }, true);
  const isGiven = (asked.from ?? asked.to) !== undefined;
  if (isGiven && !draft.usesInterval) {
    throw refuse(
      "unused_interval",
      `Pipeline ${draft.name} does not refer to its interval.`,
      "To pick rows by time, use `hubward backfill`.",
    );
  }
  if (!draft.usesInterval) return { plan: draft, interval: present };
  const since = (await runs.pipelineState(draft.name))?.scheduled_through ?? present.to;
  const interval = isGiven ? givenInterval(asked) : { from: Math.min(since, present.to), to: present.to };
  return { plan: await runs.definitions.plan(name, { params: asked.params, interval }, true), interval };
}

export async function start(
  runs: Runs,
  name: string,
  asked: Asked & { reprocess?: string; reset?: boolean },
): Promise<Job> {
  const { plan, interval } = await planByHand(runs, name, asked);
  const { params, reprocess, reset } = asked;
  if (reprocess !== undefined && !JSON.stringify(plan.steps).includes('"kind":"read_files"')) {
    throw refuse(
      "nothing_to_reprocess",
      `Pipeline ${plan.name} has no read_files step.`,
      "Use --reset to read every source again.",
    );
  }
  return runs.node.db.transaction().execute(async (trx) => {
    // The schedule goes on from where this run ends, so that no time is covered twice.
    if (plan.usesInterval && asked.from === undefined) {
      await tablesOf(trx)
        .updateTable("pipelines")
        .set({ scheduled_through: interval.to })
        .where("name", "=", plan.name)
        .execute();
    }
    return runs.add(trx, plan, "manual", { params, interval, reprocess, reset });
  });
}

/** One run for each of the schedule's intervals, or each `every`, between two times. */
export async function backfill(runs: Runs, name: string, asked: Asked & { every?: number }): Promise<Job[]> {
  const whole = givenInterval(asked);
  const plan = await runs.definitions.plan(name, { params: asked.params, interval: whole }, true);
  if (!readsByTime(plan)) {
    const remedy = `Have a source use \${interval.start} and \${interval.end}.`;
    throw refuse("no_backfill", `Nothing in pipeline ${plan.name} depends on a run's interval.`, remedy);
  }
  // Files and tables are read whole for each interval, so they get one unless `every` says otherwise.
  const next = asked.every ? everyTimetable(asked.every) : plan.usesInterval ? await timetableOf(plan) : undefined;
  const intervals: Interval[] = [];
  for (let from = whole.from; from < whole.to; from = intervals.at(-1)?.to ?? whole.to) {
    if (intervals.push({ from, to: Math.min(whole.to, next?.(from) ?? whole.to) }) > maxBackfillRuns) {
      throw refuse(
        "backfill_too_long",
        `That is more than ${maxBackfillRuns} runs.`,
        "Shorten it, or give a longer --every.",
      );
    }
  }
  return runs.node.db.transaction().execute(async (trx) => {
    const jobs: Job[] = [];
    for (const interval of intervals)
      jobs.push(await runs.add(trx, plan, "backfill", { params: asked.params, interval }));
    return jobs;
  });
}

export async function replay(runs: Runs, name: string, { params, run }: Asked & { run?: string }): Promise<Job> {
  const interval = runs.present();
  const plan = await runs.definitions.plan(name, { params, interval }, true);
  const files = (await runs.quarantine.list(plan.name)).filter((file) => file.run.startsWith(run ?? ""));
  if (files.length === 0) {
    throw new Fault(
      "not_found",
      "nothing_quarantined",
      `No rows of ${plan.name} wait in quarantine.`,
      "See `hubward quarantine list`.",
    );
  }
  return runs.add(runs.node.db, plan, "replay", { params, interval, rejects: files.map(({ id }) => id) });
}

export async function find(runs: Runs, id: string): Promise<Job> {
  const [job, other] = await runs.queue.find(id);
  if (job && !other) return job;
  throw new Fault(
    "not_found",
    "no_run",
    job ? `Several runs start with ${id}.` : `There is no run ${id}.`,
    "See `hubward runs list`.",
  );
}

export async function cancel(runs: Runs, id: string): Promise<Job> {
  const job = await find(runs, id);
  if (await runs.runner.cancel(job.id)) return find(runs, job.id);
  throw new Fault(
    "conflict",
    "run_ended",
    `Run ${job.id} has already ended.`,
    "Only a queued or running one can be cancelled.",
  );
}

/** A new run with the same request. The old one stays in the history. */
export async function retry(runs: Runs, id: string): Promise<Job> {
  const job = await find(runs, id);
  if (job.status !== "failed" && job.status !== "cancelled") {
    throw new Fault(
      "conflict",
      "run_not_failed",
      `Run ${job.id} is ${job.status}.`,
      "Only a failed or cancelled one can be retried.",
    );
  }
  if (job.trigger === "rerun")
    throw refuse("run_is_rerun", `Run ${job.id} was a rerun.`, "Start another with `hubward rerun`.");
  const request = requestOf(job);
  // What has committed once must not be read from the start again.
  const stored = job.outcome && JSON.parse(job.outcome).steps.length > 0;
  const plan = await runs.definitions.plan(job.name, request, true);
  const trigger = job.trigger === "backfill" || job.trigger === "replay" ? job.trigger : "manual";
  return runs.add(
    runs.node.db,
    plan,
    trigger,
    stored ? { ...request, reset: undefined, reprocess: undefined } : request,
  );
}

export async function pause(
  runs: Runs,
  given: string,
  paused: boolean,
): Promise<{ pipeline: string; paused: boolean }> {
  const { name } = await runs.definitions.entry(given);
  const { numUpdatedRows } = await tablesOf(runs.node.db)
    .updateTable("pipelines")
    .set({ paused: Number(paused) })
    .where("name", "=", name)
    .executeTakeFirst();
  if (numUpdatedRows === 0n)
    throw refuse("bad_pipeline", `Pipeline ${name} has never loaded, so it does not run.`, "Run `hubward check`.");
  (await runs.live.named(name))?.hurry();
  return { pipeline: name, paused };
}

export async function browse(
  runs: Runs,
  name: string,
  from: string | undefined,
  signal: AbortSignal,
): Promise<Browsed> {
  const { plan } = await planByHand(runs, name, { params: {} });
  const pipeline = await runs.live.named(plan.name);
  return (await import("../listening/probe.js")).browse(pipeline, plan, from, runs.node, signal);
}

/** Runs a pipeline on a sample, from empty state, with a daemon that stores nothing. */
export async function preview(
  runs: Runs,
  name: string,
  asked: Asked,
  signal: AbortSignal,
): Promise<{ steps: StepPreview[]; notes: string[] }> {
  const { plan, interval } = await planByHand(runs, name, asked);
  const { dir, id: node, protocol } = runs.node;
  const notes: string[] = [];
  const daemon: Daemon = {
    commit: async ({ last }) =>
      void notes.push(...(last?.problems ?? []).map(({ message, remedy }) => `${message} ${remedy}`)),
    ask: (step, question) => runs.answer(plan, step, question),
    log: async (_, step, message) => void notes.push(`${step}: ${message}`),
  };
  const facts = {
    id: "preview",
    pipeline: plan.name,
    digest: plan.digest,
    dir,
    node,
    protocol,
    trigger: "manual",
    interval,
    isDeployed: plan.isDeployed,
    preview: true,
  };
  const timeout = AbortSignal.timeout(previewTimeoutMs);
  const folder = `${runs.scratch}/preview-${runs.node.system.random(8).toString("hex")}`;
  try {
    return {
      steps: await runs.execute(
        { kind: "run", plan, facts, folder, state: new Map() },
        daemon,
        AbortSignal.any([signal, timeout]),
      ),
      notes,
    };
  } catch (error) {
    if (timeout.aborted)
      throw new Fault(
        "unavailable",
        "timeout",
        "The preview took more than a minute.",
        "Find what its sources wait for.",
      );
    throw redactFault(Fault.from(error), plan.hidden);
  } finally {
    await runs.node.system.disk.remove(folder);
  }
}
