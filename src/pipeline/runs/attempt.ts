import path from "node:path";
import { codeOf, Fault, type FaultBody } from "../../../protocol/fault.js";
import type { RunRecord, SourceGap } from "../../../protocol/ledger.js";
import type { CallQueue } from "../../platform/calls/queue.js";
import type { Node } from "../../platform/module.js";
import type { State } from "../../platform/state/state.js";
import { formatDuration, isoTime } from "../../platform/text/format.js";
import { isLive, type Plan, redact, redactFault } from "../definition/plan.js";
import type { Commit, Daemon, Executor, RunTask, Tally } from "../engine/task.js";
import type { StopReason } from "../queue/job-runner.js";
import type { Job, JobQueue } from "../queue/queue.js";
import { retryDelay } from "../queue/retry.js";
import type { PipelineOptions, RunFollower } from "../role-options.js";
import type { CheckResult, Loss } from "../step.js";
import type { Definitions } from "./definitions.js";
import { isRegular, type PipelineHolds } from "./holds.js";
import type { Quarantine } from "./quarantine.js";
import { fitted, type Outcome, outcomeOf, type RunRequest, requestOf, withTally } from "./run-record.js";
import { emptyState, type StepStates } from "./step-states.js";

const keptLogLines = 200;
const noTally: Tally = { steps: [], sources: [], checks: [], items: [] };

function superseded(): Fault {
  return new Fault(
    "conflict",
    "superseded",
    "This attempt was stopped, and may no longer commit.",
    "See `hubward runs list`.",
  );
}

/** The first problem, with the others' messages. */
function together(problems: FaultBody[]): Fault | undefined {
  const [first] = problems;
  if (!first) return undefined;
  const more = problems.length > 10 ? [`… and ${problems.length - 10} more.`] : [];
  return Fault.fromJSON({
    ...first,
    message: [...problems.slice(0, 10).map(({ message }) => message), ...more].join("\n"),
  });
}

/** What an attempt uses of its node's `Runs`. */
export interface AttemptServices {
  readonly node: Node;
  readonly execute: Executor;
  readonly follow: PipelineOptions["follow"];
  readonly definitions: Definitions;
  readonly queue: JobQueue;
  readonly states: StepStates;
  readonly quarantine: Quarantine;
  readonly calls: CallQueue;
  readonly holds: PipelineHolds;
  readonly scratch: string;
  pipelineState(name: string): Promise<{ failing: string | null } | undefined>;
  urgentSteps(plan: Plan): Promise<string[]>;
  answer(plan: Plan, step: string, question: unknown): Promise<unknown>;
  ended(trx: State, job: Job, plan: Plan | undefined, status: RunRecord["status"], error?: Fault): Promise<void>;
}

/** One try at a run: the daemon's side, which alone writes to the node. */
export class Attempt {
  readonly #request: RunRequest;
  readonly #stop = new AbortController();
  #outcome: Outcome;
  #plan?: Plan;
  #follower?: RunFollower;
  /** The moment up to which this run gets all that its sources have. */
  #reach = 0;
  #commits = 0;
  #finished = false;

  constructor(
    private readonly runs: AttemptServices,
    private readonly job: Job,
  ) {
    this.#request = requestOf(job);
    this.#outcome = outcomeOf(job);
  }

  async perform(signal: AbortSignal): Promise<void> {
    const { node, execute, scratch } = this.runs;
    const { disk, clock } = node.system;
    const folder = path.join(scratch, `${this.job.id}-${this.job.attempt}`);
    const ended = new AbortController();
    signal.addEventListener("abort", () => this.#stop.abort(signal.reason));
    try {
      const task = await this.#task(folder);
      const { timeout } = task.plan.settings;
      void clock.sleep(timeout, ended.signal).then(() => {
        const message = `The run was stopped at its timeout of ${timeout < 1000 ? `${timeout} ms` : formatDuration(timeout)}.`;
        if (!ended.signal.aborted)
          this.#stop.abort(new Fault("unavailable", "timeout", message, "Raise `timeout`, or find what it waits for."));
      });
      this.#follower = await this.runs.follow?.(task.plan, task.facts, task.state, node);
      disk.makeFolder(folder);
      await execute({ ...task, commitsOnce: this.#follower?.commitsOnce }, this.#daemon(task.plan), this.#stop.signal);
    } catch (error) {
      const { aborted, reason } = this.#stop.signal;
      // A timeout in a process that was stuck may be another pipeline's doing.
      const cause = aborted && !(codeOf(error) === "displaced" && reason instanceof Fault) ? reason : error;
      await this.#settle(
        typeof cause === "string" ? (cause as StopReason) : redactFault(Fault.from(cause), this.#plan?.hidden ?? []),
      );
    } finally {
      ended.abort();
      this.#follower?.end();
      await disk.remove(folder);
    }
  }

  async #task(folder: string): Promise<RunTask> {
    const { definitions, states, quarantine, node } = this.runs;
    const { id, name, trigger } = this.job;
    const { interval, reprocess, reset, rejects, version } = this.#request;
    const plan = await (version
      ? definitions.planOf(name, version, this.#request)
      : definitions.plan(name, this.#request, false));
    this.#plan = plan;
    this.#reach = Math.min(await this.runs.holds.reachOf(plan), plan.usesInterval ? interval.to : Infinity);
    this.#outcome.digest = plan.digest;
    // Once a part has committed, the state is this run's own.
    const fresh = reset && this.#outcome.steps.length === 0;
    const state = trigger === "backfill" ? new Map() : fresh ? emptyState(plan) : await states.load(plan);
    const waiting = rejects && (await quarantine.list(name)).filter((file) => rejects.includes(file.id));
    const facts = {
      id,
      pipeline: name,
      digest: plan.digest,
      dir: node.dir,
      node: node.id,
      protocol: node.protocol,
      trigger,
      interval,
      usesInterval: plan.usesInterval,
      isDeployed: plan.isDeployed,
      isLive: isLive(plan),
      isRepeat: this.job.attempt > 1,
      preview: false,
      reprocess,
      reset,
      params: this.#request.params,
      replays: waiting?.map(({ artifact }) => artifact ?? "unknown"),
    };
    return {
      kind: "run",
      plan,
      facts,
      folder,
      state,
      replay: waiting?.map((file) => ({ step: file.step, file: quarantine.file(file.id) })),
      ...(trigger === "live" && {
        urgent: await this.runs.urgentSteps(plan),
        // One that keeps failing may be what ends the others' process.
        joinsOthers: !(await this.runs.pipelineState(name))?.failing,
      }),
    };
  }

  #daemon(plan: Plan): Daemon {
    return {
      commit: (commit) => this.#commit(commit),
      ask: (step, question) => this.runs.answer(plan, step, question),
      log: async (level, step, message) => this.#log(level, message, step),
    };
  }

  #log(level: "info" | "warn" | "error", text: string, step?: string): void {
    const { log, system } = this.runs.node;
    const message = redact(text, this.#plan?.hidden ?? []).slice(0, 2000);
    log[level]({ pipeline: this.job.name, run: this.job.id, step }, message);
    this.#outcome.log.push({ at: system.clock.now(), level, step, message });
    // The start and the end of a long log say the most.
    if (this.#outcome.log.length > keptLogLines) this.#outcome.log.splice(keptLogLines / 2, 1);
  }

  /** A run that commits in parts has a ledger entry for each. The last has the run's own ID. */
  #record(tally: Tally, status: RunRecord["status"] | undefined, error?: Fault): RunRecord {
    const { id, name, attempt, trigger, started_at } = this.job;
    const { from, to } = this.#request.interval;
    return fitted({
      ...(status ? { id } : { id: `${id}.${attempt}.${this.#commits}`, part_of: id }),
      pipeline: name,
      digest: this.#plan?.digest ?? "",
      status: status ?? "succeeded",
      started_at: Math.floor(started_at ?? 0),
      error: error?.message,
      trigger,
      interval: to > from ? { start: isoTime(from), end: isoTime(to) } : undefined,
      ...tally,
    });
  }

  async #commit(commit: Commit): Promise<void> {
    this.#follower?.prepare?.(commit);
    const { files, state, messages, losses, tally, last } = commit;
    const { node, queue, states, quarantine, calls } = this.runs;
    const { id, name, trigger } = this.job;
    if (this.#stop.signal.aborted) throw superseded();
    this.#commits++;
    const error = last && together(last.problems);
    const status = last && (error ? "failed" : "succeeded");
    const outcome = { ...withTally(this.#outcome, tally, files.length), error: error?.toJSON() };
    const reset = this.#request.reset && this.#outcome.steps.length === 0;
    const copies = await quarantine.copy(name, id, commit);
    const didWork = (steps: Tally["steps"]): boolean => steps.some((step) => step.rows_out + step.rejected > 0);
    let dropped: string[] = [];
    const alongside = async (trx: State): Promise<void> => {
      const jobs = queue.within(trx);
      const text = JSON.stringify(outcome);
      if (!(await (status ? jobs.finish(this.job, status, text) : jobs.renew(this.job, text)))) throw superseded();
      if (reset) await states.clear(trx, name);
      await states.apply(trx, name, state);
      await this.#follower?.commit(trx, commit);
      dropped = await quarantine.record(trx, name, copies, (last && this.#request.rejects) || []);
      for (const { step, body } of messages) await calls.enqueue(trx, name, `step:${step}`, body);
      if (status === "succeeded" && isRegular(this.job)) await this.runs.holds.noteGoodRun(trx, name, this.#reach);
      if (status) await this.runs.ended(trx, this.job, this.#plan, status, error);
    };
    // The hub learns of a recovery from the ledger.
    const isAwaited = last && (trigger === "manual" || (await this.runs.pipelineState(name))?.failing);
    const gaps = await this.#gapsOf([...losses, ...(last ? await this.#losses(last.problems, false) : [])]);
    // A live pipeline that has dropped all its rows, as one that only watches does, is not worth the link's bytes.
    const hasWorked = trigger !== "live" && didWork(last ? outcome.steps : tally.steps);
    const worthRecording = files.length + gaps.length > 0 || error || hasWorked || isAwaited;
    try {
      if (worthRecording) await node.commit({ files, run: this.#record(tally, status, error), gaps, alongside });
      else await node.db.transaction().execute(alongside);
    } catch (cause) {
      await quarantine.remove(copies.map((copy) => copy.id));
      throw cause;
    }
    this.#outcome = outcome;
    this.#finished = status !== undefined;
    if (status)
      node.log[error ? "error" : worthRecording && trigger !== "live" ? "info" : "debug"](
        { pipeline: name, run: id, error: error?.message },
        `run ${status}`,
      );
    calls.wake();
    await quarantine.remove(dropped);
    await states.mark(name);
  }

  /**
   * What a source says that it has lost since the last good run. A loss that stops runs lasts until one starts the
   * source again, so it is told when it is first seen, and again then.
   */
  async #losses(problems: FaultBody[], isStopped: boolean): Promise<Loss[]> {
    const { name } = this.job;
    const isGap = ({ code }: FaultBody): boolean => code === "source_gap";
    const failing = (await this.runs.pipelineState(name))?.failing;
    const known: FaultBody[] = failing ? [JSON.parse(failing)].filter(isGap) : [];
    const loss =
      isStopped && known.length > 0 ? undefined : [...problems, ...(this.#request.reset ? known : [])].find(isGap);
    if (!loss) return [];
    const [from, until] = [
      (await this.runs.holds.caughtUpAt(name)) || undefined,
      Math.ceil(this.runs.node.system.clock.now()),
    ];
    return [{ from, until, reason: loss.message.slice(0, 500) }];
  }

  async #gapsOf(losses: Loss[]): Promise<SourceGap[]> {
    if (losses.length === 0 || !this.#plan) return [];
    const { writes } = await this.runs.holds.tablesOf(this.#plan);
    return losses.map((loss) => ({ source: `pipeline ${this.job.name}`, tables: writes, ...loss }));
  }

  /** Decides what becomes of a job whose attempt did not reach its last commit. */
  async #settle(cause: StopReason | Fault): Promise<void> {
    const { node, queue, calls } = this.runs;
    const { job } = this;
    const error = cause instanceof Fault ? cause : undefined;
    if (this.#finished)
      return error && node.log.warn({ pipeline: job.name, run: job.id }, `after its commit: ${error.message}`);
    if (cause === "lease_lost") return;
    if (cause === "shutdown" || error?.code === "displaced")
      return void (await queue.postpone(job, 0, { outcome: JSON.stringify(this.#outcome) }));
    if (error) this.#log("error", `Attempt ${job.attempt}: ${error.message}`);
    const outcome = JSON.stringify({ ...this.#outcome, error: error?.toJSON() });
    const { retries = 0, backoff = 0 } = this.#plan?.settings ?? {};
    const failures = job.failures + 1;
    const delay = error && failures <= retries ? retryDelay(node.system, error, failures, backoff) : undefined;
    if (delay !== undefined) return void (await queue.postpone(job, delay, { failures, outcome }));
    const status = error ? "failed" : "cancelled";
    const checks = error?.code === "check_failed" ? [error.details.check as CheckResult] : [];
    const alongside = async (trx: State): Promise<void> => {
      if (!(await queue.within(trx).finish(job, status, outcome))) throw superseded();
      await this.runs.ended(trx, job, this.#plan, status, error);
    };
    const gaps = error ? await this.#gapsOf(await this.#losses([error.toJSON()], true)) : [];
    // Where the ledger takes nothing, as under a full quota, the run must still end.
    await node
      .commit({ files: [], run: this.#record({ ...noTally, checks }, status, error), gaps, alongside })
      .catch(() => node.db.transaction().execute(alongside));
    calls.wake();
  }
}
