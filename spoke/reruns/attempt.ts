// One try at a rerun. It commits once, at its end, so one that is cut off leaves nothing and starts again.
import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import type { RunRecord } from "../../protocol/ledger.js";
import { asRerunPath, type RerunReport } from "../../protocol/reruns.js";
import { badPipeline, type Plan } from "../../src/pipeline/definition/plan.js";
import type { Commit, Tally } from "../../src/pipeline/engine/task.js";
import type { Job } from "../../src/pipeline/queue/queue.js";
import { retryDelay } from "../../src/pipeline/queue/retry.js";
import { fitted, type Outcome, outcomeOf, withTally } from "../../src/pipeline/runs/run-record.js";
import type { Runs } from "../../src/pipeline/runs/runs.js";
import type { State } from "../../src/platform/state/state.js";
import type { SpokeNode } from "../node.js";
import { endRerun, failed, type Rerun } from "./ending.js";
import type { Obstacle } from "./parts.js";
import { PassRunner } from "./passes.js";
import { rerunTables } from "./schema.js";
import { suspendRejects } from "./verdicts.js";
import { type Redone, Walk } from "./walk.js";

const keptLogLines = 200;

export class RerunAttempt {
  #outcome: Outcome;
  #plan?: Plan;

  constructor(
    private readonly node: SpokeNode,
    private readonly runs: Runs,
    private readonly job: Job,
    private readonly rerun: Rerun,
    private readonly versionOf: (plan: Plan) => number | undefined,
  ) {
    this.#outcome = outcomeOf(job);
  }

  async perform(signal: AbortSignal): Promise<void> {
    const { node, runs, job } = this;
    const folder = path.join(runs.scratch, `${job.id}-${job.attempt}`);
    try {
      const { good, problems } = await runs.definitions.entry(job.name);
      if (!good) throw badPipeline(problems);
      const { plan } = good;
      this.#plan = plan;
      const log = async (level: string, step: string, message: string): Promise<void> => {
        const line = { at: node.system.clock.now(), level, step, message: message.slice(0, 2000) };
        if (this.#outcome.log.length < keptLogLines) this.#outcome.log.push(line);
      };
      const runner = new PassRunner(runs, good, { run: job.id, folder, signal, log });
      const walk = new Walk(node.db, plan, await runs.states.load(plan), runner);
      await walk.run(this.rerun.request);
      signal.throwIfAborted();
      await this.#commit(plan, walk);
    } catch (error) {
      await this.#settle(signal.aborted ? String(signal.reason) : Fault.from(error));
    } finally {
      await node.system.disk.remove(folder);
    }
  }

  async #commit(plan: Plan, walk: Walk): Promise<void> {
    const { node, runs, job, rerun } = this;
    const commits = walk.redone.flatMap(({ commits }) => [...commits.values()]);
    for (const file of commits.flatMap(({ files }) => files)) file.path = asRerunPath(file.path, rerun.request.id);
    const files = commits.flatMap((commit) => commit.files);
    const quarantined = commits.flatMap((commit) => commit.quarantined);
    const replaces = walk.redone.flatMap(({ parts }) => parts.flatMap((part): string[] => JSON.parse(part.artifacts)));
    const outcome = commits.reduce((sum, { tally, files }) => withTally(sum, tally, files.length), this.#outcome);
    const rowsIn = (some: { rows?: number }[]): number => some.reduce((sum, { rows = 0 }) => sum + rows, 0);
    const version = this.versionOf({ ...plan, isDeployed: runs.definitions.isDeployed(plan.name) });
    const report: RerunReport = {
      ...{ ordered: rerun.isOrdered, version, ...walk.counts, rows: rowsIn(files) - rowsIn(quarantined) },
      left: [...walk.left, ...(commits.length > 0 ? await this.#readersOf(plan) : [])],
    };
    const copies = await runs.quarantine.copy(plan.name, job.id, { files, quarantined });
    let dropped: string[] = [];
    const alongside = async (trx: State): Promise<void> => {
      await this.#finish(trx, "succeeded", { ...outcome, digest: plan.digest, error: undefined });
      await runs.states.apply(trx, plan.name, walk.stateChanges());
      for (const block of walk.redone) await noteRedone(trx, plan.name, block, version);
      await endRerun(node, trx, rerun, report, { adds: files.map((file) => file.path), replaces });
      dropped = await runs.quarantine.record(trx, plan.name, copies, []);
      await suspendRejects(trx, runs.quarantine);
    };
    const { steps, checks, items } = outcome;
    const sources = commits.flatMap((commit: Commit) => commit.tally.sources);
    const run = files.length > 0 ? this.#record(plan, { steps, sources, checks, items }) : undefined;
    try {
      await node.commit({ files, run, alongside });
    } catch (error) {
      await runs.quarantine.remove(copies.map(({ id }) => id));
      throw error;
    }
    node.log.info({ pipeline: plan.name, rerun: rerun.request.id, ...walk.counts }, "rerun succeeded");
    node.outbox.events.emit("work");
    await runs.quarantine.remove(dropped);
    await runs.states.mark(plan.name);
  }

  /** Pipelines on the device that have made their own rows of the old ones. */
  async #readersOf(plan: Plan): Promise<Obstacle[]> {
    const { holds, definitions } = this.runs;
    const { writes } = await holds.tablesOf(plan);
    const readers: Obstacle[] = [];
    for (const other of definitions.loaded()) {
      const table = (await holds.tablesOf(other)).reads.find((read) => writes.includes(read));
      const reason = `it reads ${table} on the device, and needs a rerun of its own`;
      if (table) readers.push({ source: `pipeline ${other.name}`, reason });
    }
    return readers;
  }

  #record({ name, digest }: Plan, tally: Tally): RunRecord {
    const { id, started_at } = this.job;
    const facts = { id, pipeline: name, digest, trigger: "rerun", started_at: Math.floor(started_at ?? 0) };
    return fitted({ ...facts, status: "succeeded", ...tally });
  }

  async #finish(trx: State, status: RunRecord["status"], outcome: Outcome): Promise<void> {
    if (await this.runs.queue.within(trx).finish(this.job, status, JSON.stringify(outcome))) return;
    throw new Fault("conflict", "superseded", "This attempt may no longer commit.", "See `hubward runs list`.");
  }

  /** A rerun that fails does not make its pipeline a failing one. */
  async #settle(cause: string | Fault): Promise<void> {
    const { node, runs, job } = this;
    if (cause === "lease_lost") return;
    if (cause === "shutdown") return void (await runs.queue.postpone(job, 0));
    const error = cause instanceof Fault ? cause : undefined;
    const outcome = { ...this.#outcome, error: error?.toJSON() };
    const { retries = 0, backoff = 0 } = this.#plan?.settings ?? {};
    const failures = job.failures + 1;
    const delay = error && failures <= retries ? retryDelay(node.system, error, failures, backoff) : undefined;
    if (delay !== undefined)
      return void (await runs.queue.postpone(job, delay, { failures, outcome: JSON.stringify(outcome) }));
    await node.db.transaction().execute(async (trx) => {
      await this.#finish(trx, error ? "failed" : "cancelled", outcome);
      await endRerun(node, trx, this.rerun, failed(this.rerun, error?.message));
    });
    node.outbox.events.emit("work");
  }
}

/** A later rerun replaces this one's artifacts too, whatever the hub has made of them by then. */
async function noteRedone(trx: State, pipeline: string, block: Redone, version: number | undefined): Promise<void> {
  for (const [at, { seq, versions, artifacts, bound_to }] of block.parts.entries()) {
    const added = block.commits.get(seq)?.files.map((file) => file.path) ?? [];
    await rerunTables(trx)
      .updateTable("run_parts")
      .set({
        artifacts: JSON.stringify([...JSON.parse(artifacts), ...added]),
        versions: JSON.stringify([...new Set([...JSON.parse(versions), ...(version ? [version] : [])])]),
        bound_to: (at === 0 ? block.follows : undefined) ?? bound_to,
      })
      .where((row) => row.and({ pipeline, seq }))
      .execute();
  }
}
