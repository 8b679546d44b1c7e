// Runs the version in force over what one part read, and commits nothing.
import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { type Plan, type PlanStep, redactFault, sourcesOf } from "../../src/pipeline/definition/plan.js";
import type { Commit, Daemon } from "../../src/pipeline/engine/task.js";
import type { Version } from "../../src/pipeline/runs/definitions.js";
import type { Runs } from "../../src/pipeline/runs/runs.js";
import type { Read } from "../../src/pipeline/step.js";
import { formatDuration, isoTime, plural } from "../../src/platform/text/format.js";
import type { Pass } from "./blocks.js";
import type { States } from "./memories.js";
import { type Inputs, type IntervalMark, isQuestion, type Obstacle } from "./parts.js";

export interface Passed {
  /** Unset if the pipeline failed on these rows. */
  commit?: Commit;
  /** What could not be read again whole. */
  missing: Obstacle[];
}

const isOfInterval = (read: Read): read is Read<IntervalMark> => read.key.startsWith("interval ");

export class PassRunner {
  #planned?: { inputs: string; plan: Plan };
  #passes = 0;

  constructor(
    private readonly runs: Runs,
    private readonly version: Version,
    private readonly attempt: { run: string; folder: string; signal: AbortSignal; log: Daemon["log"] },
  ) {}

  /** It throws only what is worth another try. Any other failure is that of these rows alone. */
  async run(pass: Pass, states: States): Promise<Passed> {
    try {
      return await this.#run(pass, states);
    } catch (error) {
      const fault = redactFault(Fault.from(error), this.version.plan.hidden);
      if (fault.retryable || fault.code === "disk_full" || this.attempt.signal.aborted) throw fault;
      const source = pass.reads[0]?.source ?? `the run of ${isoTime(pass.inputs.interval.to)}`;
      return { missing: [{ source, reason: `the version in force fails on it. ${fault.message}` }] };
    }
  }

  async #run(pass: Pass, states: States): Promise<Passed> {
    const { runs, attempt } = this;
    const { node } = runs;
    const plan = await this.#plan(pass.inputs);
    const missing: Obstacle[] = [];
    const given: Read[] = [];
    for (const read of pass.reads) {
      const step = await this.#readerOf(read, plan, pass);
      if (step) given.push({ ...read, step: step.id });
      else missing.push({ source: read.source, reason: "the version in force has no step that reads it the same way" });
    }
    const reads = given.filter((read) => !isOfInterval(read));
    const questions = given.filter(isOfInterval);
    const asks = [...new Set(questions.map(({ step }) => step))];
    const folder = path.join(attempt.folder, String(this.#passes++));
    node.system.disk.makeFolder(folder);
    const facts = {
      ...{ id: attempt.run, pipeline: plan.name, digest: plan.digest, dir: node.dir, node: node.id, preview: false },
      ...{ protocol: node.protocol, trigger: pass.isBackfill ? "backfill" : "rerun", interval: pass.inputs.interval },
      ...{ usesInterval: plan.usesInterval, isDeployed: plan.isDeployed },
    };
    const state: States = new Map(pass.isBackfill ? [] : [...states].map(([step, own]) => [step, new Map(own)]));
    const commits: Commit[] = [];
    const daemon: Daemon = {
      commit: async (commit) => void commits.push(commit),
      ask: (step, question) => runs.answer(plan, step, question),
      log: attempt.log,
    };
    await this.#timed(plan, (signal) =>
      runs.execute(
        { kind: "run", plan, facts, folder, state, commitsOnce: true, reread: { at: pass.at, reads, asks } },
        daemon,
        signal,
      ),
    );
    const commit = commits[0] as Commit;
    const [problem] = commit.last?.problems ?? [];
    if (problem) throw Fault.fromJSON(problem);
    for (const { at, reason } of commit.missing) missing.push({ source: reads[at]?.source ?? "", reason });
    for (const id of asks) {
      const had = questions.reduce((sum, { step, mark }) => sum + (step === id ? mark.answered : 0), 0);
      const { rows_out = 0, rejected = 0 } = commit.tally.steps.find((step) => step.id === id) ?? {};
      const reason = `it gives ${plural(rows_out + rejected, "row")} up to ${isoTime(facts.interval.to)}, and gave ${had}`;
      if (rows_out + rejected < had) missing.push({ source: `step ${id}`, reason });
    }
    return { commit, missing };
  }

  /** The step of the same name, or else the only one of its kind. */
  async #readerOf(read: Read, plan: Plan, { inputs }: Pass): Promise<PlanStep | undefined> {
    const alike = sourcesOf(plan).filter(({ kind }) => kind === read.kind);
    const step = alike.find(({ id }) => id === read.step) ?? (alike.length === 1 ? alike[0] : undefined);
    if (!step || !isOfInterval(read)) return step;
    // Where only a later step uses the interval, the source would answer about the present.
    const { from, to } = inputs.interval;
    const yearsMs = 401 * 86_400_000 + 3_661_001;
    const other = await this.#compile({ ...inputs, interval: { from: from - yearsMs, to: to - yearsMs } });
    const twin = other.steps.find(({ id }) => id === step.id);
    return isQuestion(step) && JSON.stringify(twin?.options) !== JSON.stringify(step.options) ? step : undefined;
  }

  async #plan(given: Inputs): Promise<Plan> {
    const inputs = JSON.stringify([given.params, this.version.plan.usesInterval && given.interval]);
    if (this.#planned?.inputs !== inputs) this.#planned = { inputs, plan: await this.#compile(given) };
    return this.#planned.plan;
  }

  #compile({ params = {}, interval }: Inputs): Promise<Plan> {
    return this.runs.definitions.planOf(this.version.plan.name, this.version, { params, interval });
  }

  /** The pipeline's `timeout` is for one run, and so for each pass. */
  async #timed({ settings: { timeout } }: Plan, work: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const [ended, late] = [new AbortController(), new AbortController()];
    void this.runs.node.system.clock.sleep(timeout, ended.signal).then(() => ended.signal.aborted || late.abort());
    try {
      await work(AbortSignal.any([this.attempt.signal, late.signal]));
    } catch (error) {
      if (!late.signal.aborted) throw error;
      throw new Fault("bad_data", "timeout", `It was stopped at its timeout of ${formatDuration(timeout)}.`, "");
    } finally {
      ended.abort();
    }
  }
}
