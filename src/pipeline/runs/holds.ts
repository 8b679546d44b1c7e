// What pipelines keep from their tables: the rows that their sources have had since their last good run began.
import type { Hold } from "../../../protocol/declaration.js";
import { bearsOn, holdsOf, SparingLook } from "../../platform/holds.js";
import type { Node } from "../../platform/module.js";
import type { Service } from "../../platform/service.js";
import type { State } from "../../platform/state/state.js";
import type { Plan } from "../definition/plan.js";
import type { LivePipelines } from "../listening/live-pipelines.js";
import type { Job, JobQueue } from "../queue/queue.js";
import type { Definitions } from "./definitions.js";
import type { Quarantine } from "./quarantine.js";
import { tablesOf } from "./schema.js";
import type { StepStates } from "./step-states.js";

/** Finding nothing new is written down no more often than this, which spares an idle device's flash. */
const saveIdleEveryMs = 3_600_000;

/** A backfill, a replay or a rerun reads nothing new. */
export const isRegular = ({ trigger }: Job): boolean => !["backfill", "replay", "rerun"].includes(trigger);
const isScheduled = ({ settings }: Plan): boolean => settings.schedule !== undefined || settings.every !== undefined;

/** What it uses of its node's `Runs`. */
interface Services {
  readonly node: Node;
  readonly definitions: Definitions;
  readonly queue: JobQueue;
  readonly states: StepStates;
  readonly quarantine: Quarantine;
  readonly live: LivePipelines;
  pipelineState(name: string): Promise<{ paused: number; failing: string | null; caught_up_at: number } | undefined>;
  hasNothingNew(plan: Plan, otherwise: boolean): Promise<boolean>;
}

export class PipelineHolds {
  /** The module's hook. */
  readonly hook: Service["holds"] = (tables) => this.list(tables);
  /** When each pipeline last had nothing new. */
  readonly #idleAt = new Map<string, number>();
  readonly #looks = new WeakMap<Plan, SparingLook<{ at: number; isIdle: boolean }>>();

  constructor(private readonly runs: Services) {}

  /** The tables of this node that a pipeline writes, and those that it reads. */
  async tablesOf(plan: Pick<Plan, "name" | "steps">): Promise<{ writes: string[]; reads: string[] }> {
    const [writes, reads] = [new Set<string>(), new Set<string>()];
    for (const { kind, options, lookup } of plan.steps) {
      const tables = (await this.runs.definitions.step(kind)).tables?.(options, plan.name);
      if (tables?.writes) writes.add(tables.writes);
      if (tables?.reads && !lookup) reads.add(tables.reads);
    }
    return { writes: [...writes], reads: [...reads] };
  }

  /** The moment up to which a run that starts now gets all its rows. The tables that it reads may lag. */
  async reachOf(plan: Plan): Promise<number> {
    const now = Math.floor(this.runs.node.system.clock.now());
    const inherited = await this.#inherited(plan, [plan.name]);
    return Math.min(now, ...inherited.flatMap(({ since }) => since ?? []));
  }

  async noteGoodRun(trx: State, name: string, caught_up_at: number): Promise<void> {
    this.#idleAt.delete(name);
    await tablesOf(trx).updateTable("pipelines").set({ caught_up_at }).where("name", "=", name).execute();
  }

  async noteIdle(name: string, reach: number): Promise<void> {
    const { caught_up_at, failing } = (await this.runs.pipelineState(name)) ?? {};
    if (failing) return;
    if (Math.abs(reach - (caught_up_at ?? 0)) > saveIdleEveryMs) await this.noteGoodRun(this.runs.node.db, name, reach);
    this.#idleAt.set(name, reach);
  }

  /** The moment up to which a pipeline has dealt with its sources. Zero if it never has. */
  async caughtUpAt(name: string): Promise<number> {
    return this.#idleAt.get(name) ?? (await this.runs.pipelineState(name))?.caught_up_at ?? 0;
  }

  /** `within` names the pipelines that ask, which ends a loop of tables. */
  async list(tables?: string[], within: string[] = []): Promise<Hold[]> {
    const holds: Hold[] = [];
    for (const plan of await this.runs.definitions.recent()) {
      const { writes } = await this.tablesOf(plan);
      if (writes.length === 0 || within.includes(plan.name) || !bearsOn({ tables: writes }, tables)) continue;
      // Upstream first: rows that move on meanwhile are then seen in one place or the next.
      const inherited = await this.#inherited(plan, [...within, plan.name]);
      for (const hold of [...inherited, ...(await this.#own(plan))]) holds.push({ ...hold, tables: writes });
    }
    for (const { name, remains = [], problems } of this.runs.definitions.broken()) {
      const { writes } = await this.tablesOf({ name, steps: remains });
      if (writes.length === 0 || !bearsOn({ tables: writes }, tables)) continue;
      const [since, detail] = [await this.caughtUpAt(name), problems[0]?.message];
      holds.push({ reason: "failing", name, tables: writes, since, detail });
    }
    return holds;
  }

  async #inherited(plan: Plan, within: string[]): Promise<Hold[]> {
    const { reads } = await this.tablesOf(plan);
    if (reads.length === 0) return [];
    const others = this.runs.node.services.filter((service) => service.holds !== this.hook);
    // It reads files on this node, whether or not they can be sent.
    const local = (await holdsOf(others, reads)).filter(({ since }) => since !== undefined);
    return [...local, ...(await this.list(reads, within))];
  }

  async #own(plan: Plan): Promise<Hold[]> {
    const { name } = plan;
    const jobs = await this.runs.queue.list({ name, status: ["queued", "running"] });
    const live = await this.runs.live.named(name);
    const told: Hold[] = (await live?.holds()) ?? [];
    const waiting = await this.#waiting(plan, jobs.filter(isRegular), live && told);
    for (const step of plan.steps) {
      const { holds } = await this.runs.definitions.step(step.kind);
      told.push(...((await holds?.(step.options, this.runs.states.scope(plan, step))) ?? []));
    }
    const rows = await this.runs.quarantine.count(name);
    return [
      ...(waiting ? [{ ...waiting, name }] : []),
      ...told.map((hold) => ({ name, ...hold })),
      ...(rows > 0 ? [{ reason: "quarantined", name, rows }] : []),
    ];
  }

  /** `live` is what a live pipeline says that it holds, which its runs do not change until they commit. */
  async #waiting(plan: Plan, jobs: Job[], live?: Hold[]): Promise<Hold | undefined> {
    const { paused, failing } = (await this.runs.pipelineState(plan.name)) ?? {};
    const retried = jobs.flatMap(({ outcome }) => JSON.parse(outcome ?? "{}").error ?? []);
    const error: { message: string } | undefined = retried[0] ?? (failing ? JSON.parse(failing) : undefined);
    const since = live ? live.find(({ reason }) => reason === "buffered")?.since : await this.caughtUpAt(plan.name);
    if (error) return { reason: "failing", since, detail: error.message };
    if (live) return paused ? { reason: "paused", since } : undefined;
    if (isScheduled(plan)) return { reason: paused ? "paused" : "scheduled", since };
    const reason = paused ? "paused" : "running";
    if (jobs.length > 0) return { reason, since };
    const isTriggered = Object.keys(plan.triggers).length > 0 || plan.settings.after !== undefined;
    // A hub's answers compare a table with those that it is made from, which tells more.
    const isCompared = this.runs.node.role === "hub" && (await this.tablesOf(plan)).reads.length > 0;
    if (!isTriggered || isCompared) return undefined;
    // A watcher takes a while to notice, and a command has none.
    const look = this.#looks.get(plan) ?? new SparingLook(this.runs.node.system.clock, () => this.#look(plan));
    this.#looks.set(plan, look);
    const askedAt = this.runs.node.system.clock.now();
    const { at, isIdle } = await look.get();
    if (!isIdle) return { reason, since };
    return at < Math.floor(askedAt) ? { reason: "scheduled", since: at } : undefined;
  }

  /** A source that cannot tell has nothing until its trigger fires. */
  async #look(plan: Plan): Promise<{ at: number; isIdle: boolean }> {
    const at = Math.floor(this.runs.node.system.clock.now());
    const reach = await this.reachOf(plan);
    const isIdle = await this.runs.hasNothingNew(plan, true);
    if (isIdle) this.#idleAt.set(plan.name, reach);
    return { at, isIdle };
  }
}
