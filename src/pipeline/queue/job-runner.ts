import type { BaseNode } from "../../platform/module.js";
import { ticks, Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { type Job, type JobQueue, leaseMs } from "./queue.js";

/** Why an attempt's signal aborts. */
export type StopReason = "cancelled" | "shutdown" | "lease_lost";

export interface JobRunnerOptions {
  concurrency: number;
  /** Jobs with this trigger do not count against `concurrency`. */
  uncounted?: string;
  drainMs: number;
  paused(): Promise<string[]>;
  /** Does one attempt, and finishes or postpones its job. It returns only once the work has stopped. */
  attempt(job: Job, signal: AbortSignal): Promise<void>;
  onError(error: unknown): void;
}

interface Active {
  job: Job;
  stop: AbortController;
  done: Promise<void>;
}

/** Runs a queue's jobs: all of them in a daemon, and otherwise only those that someone waits for. */
export class JobRunner {
  readonly #active = new Map<string, Active>();
  readonly #awaited = new Map<string, (() => void)[]>();
  readonly #claiming = new Mutex();
  readonly #wakeup: Wakeup;
  #mode: "on_demand" | "serving" | "closed" = "on_demand";
  #recovered = false;

  constructor(
    private readonly queue: JobQueue,
    private readonly node: Pick<BaseNode, "system" | "coordination" | "loops">,
    private readonly options: JobRunnerOptions,
  ) {
    this.#wakeup = new Wakeup(node.system.clock);
  }

  get serving(): boolean {
    return this.#mode === "serving";
  }

  /** Works until `signal` aborts, then lets running jobs finish for a while. */
  async run(signal: AbortSignal): Promise<void> {
    this.#mode = "serving";
    const everyMs = Math.min(this.node.coordination.pollMs, leaseMs);
    await this.node.loops.repeat({ job: "start queued runs", everyMs, wakeup: this.#wakeup }, signal, async () => {
      // Taken first, so that a job which comes due during the claims is not slept through.
      const since = this.node.system.clock.now();
      await this.#fill();
      return Math.min(everyMs, ((await this.queue.nextDue(since)) ?? Infinity) - this.node.system.clock.now());
    });
    await this.close();
  }

  /** Says that a job was added or has come free. */
  wake(): void {
    if (this.serving) this.#wakeup.wake();
    else void this.#fill();
  }

  /** Resolves when the job's next or current attempt has ended. */
  async attempted(id: string): Promise<void> {
    const ended = new Promise<void>((resolve) => this.#awaited.set(id, [...(this.#awaited.get(id) ?? []), resolve]));
    const [job] = await this.queue.find(id);
    const over = !this.#active.has(id) && job?.status !== "queued" && job?.status !== "running";
    if (over || this.#mode === "closed") this.#release(id);
    else this.wake();
    if (job) await this.#watch(job, ended);
    await ended;
  }

  /** Returns once the job's work has stopped; false if the job had already ended. */
  async cancel(id: string): Promise<boolean> {
    const { active, withdrawn } = await this.#claiming.run(async () => {
      await this.#recover();
      return { withdrawn: await this.queue.withdraw(id), active: this.#active.get(id) };
    });
    active?.stop.abort("cancelled" satisfies StopReason);
    await active?.done;
    const [elsewhere] = withdrawn || active ? [] : await this.queue.find(id);
    // That attempt can no longer commit, and stops when it next renews its lease.
    const fenced = elsewhere !== undefined && (await this.queue.finish(elsewhere, "cancelled", elsewhere.outcome));
    this.#release(id);
    return withdrawn || fenced || active !== undefined;
  }

  async close(): Promise<void> {
    this.#mode = "closed";
    await this.#claiming.run(async () => {});
    const drained = new AbortController();
    const all = Promise.all([...this.#active.values()].map(({ done }) => done)).finally(() => drained.abort());
    await this.node.system.clock.sleep(this.options.drainMs, drained.signal);
    for (const { stop } of this.#active.values()) stop.abort("shutdown" satisfies StopReason);
    await all;
    for (const id of [...this.#awaited.keys()]) this.#release(id);
  }

  /** Follows a job whose attempt another replica may make. */
  async #watch({ id, status, attempt }: Job, ended: Promise<void>): Promise<void> {
    const done = new AbortController();
    void ended.then(() => done.abort());
    for await (const _ of ticks(this.node.system.clock, this.node.coordination.pollMs, done.signal)) {
      const [job] = await this.queue.find(id);
      if (status === "queued" && job?.status === "queued" && job.attempt === attempt) this.wake();
      else if (job?.status !== "running" && !this.#active.has(id)) this.#release(id);
    }
  }

  /** Where this process alone has the queue, whatever was running has died, and need not wait out its lease. */
  async #recover(): Promise<void> {
    if (this.#recovered || this.node.coordination.hasPeers) return;
    for (const job of await this.queue.list({ status: ["running"] })) await this.queue.postpone(job, 0);
    this.#recovered = true;
  }

  #fill(): Promise<void> {
    const fill = async (): Promise<void> => {
      await this.#recover();
      const { concurrency, uncounted } = this.options;
      while (this.#mode !== "closed") {
        const isFull = [...this.#active.values()].filter(({ job }) => job.trigger !== uncounted).length >= concurrency;
        if (isFull && uncounted === undefined) return;
        const awaited = [...this.#awaited.keys()];
        const job = await this.queue.claim({
          only: this.serving ? undefined : awaited,
          trigger: isFull ? uncounted : undefined,
          except: [...this.#active.values()].map((active) => active.job.name),
          paused: await this.options.paused(),
          despitePause: awaited,
        });
        if (!job) return;
        const stop = new AbortController();
        this.#active.set(job.id, { job, stop, done: this.#work(job, stop) });
      }
    };
    return this.#claiming.run(fill).catch((error: unknown) => {
      this.options.onError(error);
      for (const id of [...this.#awaited.keys()]) if (!this.#active.has(id)) this.#release(id);
    });
  }

  async #work(job: Job, stop: AbortController): Promise<void> {
    const ended = new AbortController();
    const heartbeat = async (): Promise<void> => {
      for await (const _ of ticks(this.node.system.clock, leaseMs / 3, ended.signal)) {
        if (!(await this.queue.renew(job).catch(() => true))) stop.abort("lease_lost" satisfies StopReason);
      }
    };
    const beating = heartbeat();
    await this.options.attempt(job, stop.signal).catch(this.options.onError);
    ended.abort();
    await beating;
    this.#active.delete(job.id);
    this.#release(job.id);
    if (this.#mode !== "closed") this.wake();
  }

  #release(id: string): void {
    for (const resolve of this.#awaited.get(id) ?? []) resolve();
    this.#awaited.delete(id);
  }
}
