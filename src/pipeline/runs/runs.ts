import path from "node:path";
import type { Fault } from "../../../protocol/fault.js";
import { priorities } from "../../../protocol/names.js";
import type { CallQueue } from "../../platform/calls/queue.js";
import type { Node } from "../../platform/module.js";
import type { State } from "../../platform/state/state.js";
import { isoTime } from "../../platform/text/format.js";
import { isLive, type Plan, sourcesOf } from "../definition/plan.js";
import { RunProcesses } from "../engine/processes.js";
import type { Executor } from "../engine/task.js";
import type { FrameLogs } from "../listening/frame-log.js";
import type { FrameRequest } from "../listening/frames.js";
import { LivePipelines } from "../listening/live-pipelines.js";
import { JobRunner, type JobRunnerOptions } from "../queue/job-runner.js";
import { type Job, JobQueue } from "../queue/queue.js";
import type { PipelineOptions } from "../role-options.js";
import type { Interval } from "../step.js";
import { pipelineCalls } from "./calls.js";
import { Definitions, type Version } from "./definitions.js";
import { PipelineHolds } from "./holds.js";
import { Quarantine } from "./quarantine.js";
import type { RunRequest } from "./run-record.js";
import { tablesOf } from "./schema.js";
import { StepStates } from "./step-states.js";

export interface RunSettings {
  concurrency: number;
  keep_runs: number;
  drain: number;
}

type PipelineState = {
  name: string;
  paused: number;
  scheduled_through: number;
  failing: string | null;
  caught_up_at: number;
};

/** A node's runs: what queues them, works them and follows them. */
export class Runs {
  readonly execute: Executor;
  readonly follow: PipelineOptions["follow"];
  readonly definitions: Definitions;
  readonly queue: JobQueue;
  readonly runner: JobRunner;
  readonly states: StepStates;
  readonly quarantine: Quarantine;
  readonly calls: CallQueue;
  readonly holds: PipelineHolds = new PipelineHolds(this);
  readonly live: LivePipelines;
  readonly scratch: string;
  /** By trigger: what a role does with a job in place of an ordinary run. */
  readonly attempts = new Map<string, JobRunnerOptions["attempt"]>();
  /** Runs that other runs have started, for a command to finish when there is no daemon. */
  readonly #followers: string[] = [];
  readonly #processes: RunProcesses;
  #swept?: Promise<void>;

  constructor(
    readonly node: Node,
    private readonly options: PipelineOptions,
    private readonly settings: RunSettings,
    frameLogs: FrameLogs,
  ) {
    const plugins = { dir: node.dir, names: node.settings.plugins };
    this.#processes = new RunProcesses(plugins, node.system.clock);
    this.execute = options.execute ?? ((...args) => this.#processes.execute(...args));
    this.follow = options.follow;
    this.definitions = new Definitions(node, options, this.execute);
    this.queue = new JobQueue(node.db, node.system);
    this.states = new StepStates(node, options.tableFiles);
    this.quarantine = new Quarantine(node);
    this.calls = pipelineCalls(node, this.definitions);
    this.live = new LivePipelines(this, frameLogs);
    this.scratch = path.join(node.dir, "work", "pipelines", "runs");
    this.runner = new JobRunner(this.queue, node, {
      concurrency: settings.concurrency,
      uncounted: "live",
      drainMs: settings.drain,
      paused: async () => (await this.pipelineStates()).filter((row) => row.paused).map((row) => row.name),
      onError: (error) => node.log.error({ err: error }, "the queue of runs failed"),
      attempt: async (job, signal) => {
        this.#swept ??= node.system.disk.remove(this.scratch);
        await this.#swept;
        const own = this.attempts.get(job.trigger);
        await (own ? own(job, signal) : new (await import("./attempt.js")).Attempt(this, job).perform(signal));
      },
    });
  }

  async close(): Promise<void> {
    await this.runner.close();
    await this.#processes.close();
    await this.live.close();
  }

  pipelineStates(): Promise<PipelineState[]> {
    return tablesOf(this.node.db)
      .selectFrom("pipelines")
      .select(["name", "paused", "scheduled_through", "failing", "caught_up_at"])
      .execute();
  }

  async pipelineState(name: string): Promise<PipelineState | undefined> {
    return (await this.pipelineStates()).find((row) => row.name === name);
  }

  /** The interval of a run that has none of its own: empty, at the present. */
  present(): Interval {
    const now = this.node.system.clock.now();
    return { from: now, to: now };
  }

  add(trx: State, plan: Plan, trigger: string, request: RunRequest): Promise<Job> {
    const priority = trigger === "backfill" ? priorities.length : priorities.indexOf(plan.settings.priority);
    return this.queue.within(trx).add({ name: plan.name, trigger, priority, request: JSON.stringify(request) });
  }

  async submit(plan: Plan, trigger: string, request: RunRequest): Promise<Job> {
    const job = await this.add(this.node.db, plan, trigger, request);
    this.runner.wake();
    return job;
  }

  /** Waits for a job's attempt. With no daemon, it also does what the job has set off. */
  async attempted(id: string): Promise<Job> {
    await this.runner.attempted(id);
    const [job] = await this.queue.find(id);
    if (!this.runner.serving) {
      const paused = new Set((await this.pipelineStates()).filter((row) => row.paused).map((row) => row.name));
      for (let next = this.#followers.shift(); next; next = this.#followers.shift()) {
        if (!paused.has((await this.queue.find(next))[0]?.name ?? "")) await this.runner.attempted(next);
      }
      if (!this.node.coordination.hasPeers) await this.calls.sendAll();
    }
    return job as Job;
  }

  async runLive(plan: Plan, last?: Version): Promise<boolean> {
    const version = last && { text: last.text, isDeployed: last.isDeployed };
    const { id } = await this.node.db.transaction().execute(async (trx) => {
      const waiting = (await this.queue.within(trx).list({ name: plan.name, status: ["queued", "running"] })).at(-1);
      return waiting ?? this.add(trx, plan, "live", { params: {}, interval: this.present(), version });
    });
    const { status, failures } = await this.attempted(id);
    return status !== "failed" && !(status === "queued" && failures > 0);
  }

  async urgentSteps({ steps }: Plan): Promise<string[]> {
    const definitions = (await this.definitions.language()).steps;
    return steps
      .filter(({ kind, options }) => definitions.get(kind)?.isUrgent?.(options, this.node))
      .map(({ id }) => id);
  }

  /** Whether a triggered run of this pipeline is still waiting, in which case another would add nothing. */
  async hasWaiting(db: State, name: string): Promise<boolean> {
    const waiting = await this.queue.within(db).list({ name, status: ["queued"] });
    return waiting.some(({ trigger }) => !["manual", "backfill", "replay", "rerun"].includes(trigger));
  }

  /** Whether every source says that it has nothing new. `otherwise` answers for one that cannot tell. */
  async hasNothingNew(plan: Plan, otherwise: boolean): Promise<boolean> {
    for (const step of sourcesOf(plan)) {
      const { idle } = await this.definitions.step(step.kind);
      if (!(idle ? await idle(step.options, this.states.scope(plan, step)).catch(() => false) : otherwise))
        return false;
    }
    return true;
  }

  /** True when a run would do nothing. It starts no process and writes nothing. */
  async isIdle(plan: Plan): Promise<boolean> {
    if ((await this.watchesClock(plan)) || (await this.options.hasWork?.(plan))) return false;
    return this.hasNothingNew(plan, false);
  }

  async watchesClock(plan: Plan): Promise<boolean> {
    const { steps } = await this.definitions.language();
    return plan.steps.some(({ kind, options }) => steps.get(kind)?.watchesClock?.(options, isLive(plan)));
  }

  async answer(plan: Plan, id: string, question: unknown): Promise<unknown> {
    const step = plan.steps.find((other) => other.id === id);
    if (!step) return undefined;
    if (step.isLive) return this.live.answer(plan, question as FrameRequest);
    const { kind, options } = step.kind === "map" ? (step.options as { step: typeof step }).step : step;
    return (await this.definitions.step(kind)).answer?.(question, options, this.states.scope(plan, step));
  }

  /** What follows a run's end, in the transaction that ends it. */
  async ended(
    trx: State,
    job: Job,
    plan: Plan | undefined,
    status: "succeeded" | "failed" | "cancelled",
    error?: Fault,
  ): Promise<void> {
    const db = tablesOf(trx);
    await this.queue.within(trx).prune(job.name, status, this.settings.keep_runs);
    if (status === "cancelled") return;
    const before = await db.selectFrom("pipelines").select("failing").where("name", "=", job.name).executeTakeFirst();
    await db
      .updateTable("pipelines")
      .set({ failing: error ? JSON.stringify(error) : null })
      .where("name", "=", job.name)
      .execute();
    const next = error ? [] : this.definitions.loaded().filter((other) => other.settings.after?.includes(job.name));
    const follow = next.map((other): [Plan, string] => [other, "after"]);
    const event = Boolean(before?.failing) === Boolean(error) ? undefined : error ? "on_failure" : "on_recovery";
    const hook = event && plan?.settings[event];
    for (const other of this.definitions.loaded().filter(({ name }) => name === hook?.run))
      follow.push([other, "hook"]);
    if (event && hook?.notify) {
      const { code, message, remedy } = error ?? {};
      const about = {
        id: this.node.system.random(16).toString("hex"),
        node: this.node.id,
        pipeline: job.name,
        run: job.id,
        at: isoTime(this.node.system.clock.now()),
      };
      await this.calls.enqueue(
        trx,
        job.name,
        event,
        JSON.stringify({ event: event.slice("on_".length), ...about, error: error && { code, message, remedy } }),
      );
    }
    const { interval }: RunRequest = JSON.parse(job.request);
    for (const [other, trigger] of follow) {
      if (!other.usesInterval && (await this.hasWaiting(trx, other.name))) continue;
      const { id } = await this.add(trx, other, trigger, { params: {}, interval });
      if (!this.runner.serving) this.#followers.push(id);
    }
  }
}
