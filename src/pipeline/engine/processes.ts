import { Fault } from "../../../protocol/fault.js";
import { stopping } from "../../platform/children/child.js";
import { ChildPool } from "../../platform/children/pool.js";
import { type Clock, ticks } from "../../platform/system/clock.js";
import { type Jobs, type Plugins, RunProcess } from "./run-process.js";
import type { Commit, Daemon, Task, Tasks } from "./task.js";

/** Runs that are closer together than this share a process, which saves each of them starting one. */
const warmMs = 75_000;
/** A process that has grown past this is ended, since only that gives its memory back. */
const warmBytes = 160e6;
/** A process that holds several runs is ended when it has not answered for this long. */
const stuckMs = 10_000;

/** The failure of a run whose process another may have ended. */
export const displaced = (): Fault =>
  new Fault("unavailable", "displaced", "The process that live pipelines share has ended.", "The run starts again.");

/** Finds each task a process. Only live pipelines' tasks are ever in one together, so stopping any other stops it alone. */
export class RunProcesses {
  readonly #pool = new ChildPool<Jobs, RunProcess>(() => new RunProcess(), { idleMs: warmMs, mostIdle: 1 });
  /** The one that the next live run joins. */
  #joined?: RunProcess;
  /** How often the shared process has cut each pipeline's run short since it last committed. The cause is among these. */
  readonly #deaths = new Map<string, number>();
  #hasOneApart = false;
  #tasks = 0;
  #lastRunAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly plugins: Plugins,
    private readonly clock: Clock,
  ) {}

  async execute<T extends Task>(task: T, daemon?: Daemon, signal?: AbortSignal): Promise<Tasks[T["kind"]]["result"]> {
    signal?.throwIfAborted();
    // Modules that a user's code loads, and programs that it starts, must not outlast its run.
    const canShare = task.kind === "run" ? !task.plan.runsUserCode : task.kind === "check" && task.joinsOthers === true;
    const mayJoin = canShare && "joinsOthers" in task && task.joinsOthers === true;
    const name = task.kind === "run" ? task.plan.name : "";
    // One at a time, since it may be a lack of memory that ends them.
    const isApart = mayJoin && !this.#hasOneApart && (this.#deaths.get(name) ?? 0) >= 2;
    const joins = mayJoin && !isApart;
    const child = joins ? this.#join() : canShare ? this.#pool.take() : this.#pool.start();
    const id = ++this.#tasks;
    if (isApart) this.#hasOneApart = true;
    let isFinished = false;
    const commit = async (what: Commit): Promise<void> => {
      await daemon?.commit(what);
      this.#deaths.delete(name);
      isFinished = what.last !== undefined;
    };
    child.tasks.set(id, daemon && { ...daemon, commit });
    const done = new AbortController();
    const stop = (): void => (joins ? void child.call("stop", id).catch(() => {}) : child.kill(stopping()));
    signal?.addEventListener("abort", stop, { signal: done.signal });
    if (joins) void this.#watch(child, done.signal);
    let staysWarm = false;
    try {
      const result = await child.call("perform", id, task, this.plugins);
      staysWarm = canShare && (task.kind === "check" || this.#isFrequent());
      return result as never;
    } catch (error) {
      staysWarm = joins;
      if (!joins || !child.ended) throw error;
      if (name && !isFinished) this.#deaths.set(name, (this.#deaths.get(name) ?? 0) + 1);
      throw displaced();
    } finally {
      if (isApart) this.#hasOneApart = false;
      done.abort();
      await this.#leave(child, id, staysWarm);
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #join(): RunProcess {
    if (!this.#joined || this.#joined.ended)
      this.#joined = this.#pool.takeIdle(({ isFrugal }) => isFrugal) ?? this.#pool.start(() => new RunProcess(true));
    return this.#joined;
  }

  async #leave(child: RunProcess, id: number, staysWarm: boolean): Promise<void> {
    const isAsked = staysWarm || child.tasks.size > 1;
    const isSmall = isAsked && (await child.call("residentBytes").catch(() => Infinity)) <= warmBytes;
    child.tasks.delete(id);
    const isEmpty = child.tasks.size === 0;
    if (child === this.#joined && (isEmpty || !isSmall)) this.#joined = undefined;
    if (isEmpty && staysWarm && isSmall) this.#pool.giveBack(child);
    else if (isEmpty) child.kill(stopping());
    // A commit that has begun ends one way or the other before anyone judges the attempt.
    if (child.ended) await child.exited;
  }

  /** One run that never yields would stop all the others. */
  async #watch(child: RunProcess, done: AbortSignal): Promise<void> {
    let isAnswered = true;
    for await (const _ of ticks(this.clock, stuckMs, done)) {
      if (!isAnswered) return child.kill(displaced());
      isAnswered = false;
      child.call("residentBytes").then(
        () => {
          isAnswered = true;
        },
        () => {},
      );
    }
  }

  #isFrequent(): boolean {
    const before = this.#lastRunAt;
    this.#lastRunAt = this.clock.elapsed();
    return this.#lastRunAt - before < warmMs;
  }
}
