import fs from "node:fs";
import path from "node:path";
import type { Logger } from "pino";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import { faultBody } from "../../protocol/fault-body.js";
import type { Metric, Service } from "./service.js";
import type { Clock } from "./system/clock.js";
import { Mutex } from "./system/mutex.js";
import { backoff, type System } from "./system/system.js";
import { formatDuration, isoTime, plural } from "./text/format.js";

/** Background work that has many items, such as tables or files, of which one may fail by itself. */
export interface Job {
  /** What it does to an item, to follow "cannot": `compact`. */
  does: string;
  /** The time for one item. It doubles with each failure, up to eight times, so that a slow machine gets through. */
  limitMs: number;
  /** The waits after an item's failures double from the first of these to the second. */
  retryMs: [first: number, longest: number];
  /** What to do about a failure that has no remedy of its own. */
  remedy: string;
  /** While an item is set aside, its table lacks rows that were acknowledged. */
  holdsRows?: boolean;
}

export interface Item {
  name: string;
  /** The `database.table` that it belongs to. */
  table?: string;
  /** More time than its job's, for a large one. */
  extraMs?: number;
}

export interface RoundOptions {
  /** Stops the work. That is no item's failure, so `attempt` rejects. */
  signal?: AbortSignal;
  /** Somebody has asked for it, so items that are set aside do not wait for their turn. */
  isAsked?: boolean;
}

/** One pass of a job over its items. */
export interface Round {
  /**
   * Gives what `work` gives, or the fault for which the item is set aside. `work` must end when its signal aborts,
   * as `Child.within` and `untilAborted` do.
   */
  attempt<T>(item: Item, work: (signal: AbortSignal) => Promise<T>): Promise<T | Fault>;
  /** Leaves an item as it is for this round. */
  postpone(name: string): void;
  /** Forgets the items, of one table or of all, that this round did not meet: they are gone. */
  end(table?: string): Promise<void>;
}

const stored = z.object({
  ...{ job: z.string(), item: z.string(), table: z.string().optional(), holdsRows: z.boolean().optional() },
  ...{ fault: faultBody, failures: z.number(), since: z.number() },
});

/** `dueAt` is by the monotonic clock, so after a start every item is tried at once. */
export type SetAside = z.infer<typeof stored> & { dueAt?: number };

const mostListed = 100;
const namedInJob = 3;
const keyOf = (job: string, item: string): string => `${job}\n${item}`;

/** For work that only reads, and so may be left running when its time is up. */
export function untilAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(signal.reason);
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", stop));
  });
}

/** Gives `work` a signal that aborts when its time is up, or with the caller's own. */
export async function withinTime<T>(
  clock: Clock,
  { limitMs, signal, remedy }: { limitMs: number; signal?: AbortSignal; remedy: string },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const [bound, ended] = [new AbortController(), new AbortController()];
  const stop = (): void => bound.abort(signal?.reason);
  signal?.addEventListener("abort", stop);
  void clock.sleep(limitMs, ended.signal).then(() => {
    if (ended.signal.aborted) return;
    bound.abort(new Fault("too_large", "item_timeout", `It was stopped after ${formatDuration(limitMs)}.`, remedy));
  });
  try {
    return await work(bound.signal);
  } catch (error) {
    throw bound.signal.aborted ? bound.signal.reason : error;
  } finally {
    ended.abort();
    signal?.removeEventListener("abort", stop);
  }
}

/** Sets aside the items of background jobs that fail, lets them be tried again with backoff, and reports them. */
export class Items implements Service {
  readonly #aside = new Map<string, SetAside>();
  readonly #saving = new Mutex();
  #note?: string;

  constructor(
    private readonly system: System,
    private readonly log: Logger,
  ) {}

  /** Keeps the list in a file too, for a `status` that runs without the daemon. No work depends on that file. */
  rememberIn(folder: string): void {
    this.#note = path.join(folder, "set-aside.json");
    try {
      for (const one of stored.array().parse(JSON.parse(fs.readFileSync(this.#note, "utf8")))) {
        this.#aside.set(keyOf(one.job, one.item), one);
      }
    } catch {
      // Whatever still fails is set aside again.
    }
  }

  round(job: Job, options: RoundOptions = {}): Round {
    const met = new Set<string>();
    return {
      attempt: async (item, work) => {
        const outcome = await this.attempt(job, item, work, options);
        if (outcome instanceof Fault) met.add(item.name);
        return outcome;
      },
      postpone: (name) => void met.add(name),
      end: async (table) => {
        if (options.signal?.aborted) return;
        await this.forget(job, (one) => !met.has(one.item) && (table === undefined || one.table === table));
      },
    };
  }

  /** As `Round.attempt`, for an item by itself. */
  async attempt<T>(
    job: Job,
    item: Item,
    work: (signal: AbortSignal) => Promise<T>,
    { signal, isAsked }: RoundOptions = {},
  ): Promise<T | Fault> {
    signal?.throwIfAborted();
    const { clock } = this.system;
    const key = keyOf(job.does, item.name);
    const before = this.#aside.get(key);
    if (before && !isAsked && clock.elapsed() < (before.dueAt ?? 0)) return Fault.fromJSON(before.fault);

    const limitMs = (job.limitMs + (item.extraMs ?? 0)) * Math.min(8, 2 ** (before?.failures ?? 0));
    try {
      const value = await withinTime(clock, { limitMs, signal, remedy: job.remedy }, work);
      if (this.#aside.delete(key)) await this.#save();
      return value;
    } catch (error) {
      const fault = Fault.from(error);
      if (signal?.aborted || fault.code === "stopping") throw error;
      return await this.#setAside(job, item, fault);
    }
  }

  /** The items of one job, or of all, that are set aside. */
  list(job?: Job): SetAside[] {
    return [...this.#aside.values()].filter((one) => !job || one.job === job.does);
  }

  /** How long until one of a job's items is to be tried again. Infinite if none is set aside. */
  waitMs(job: Job): number {
    const dueAt = this.list(job).reduce((first, { dueAt = 0 }) => Math.min(first, dueAt), Infinity);
    return Math.max(0, dueAt - this.system.clock.elapsed());
  }

  async forget(job: Job, isGone: (one: SetAside) => boolean = () => true): Promise<void> {
    const gone = this.list(job).filter(isGone);
    for (const { item } of gone) this.#aside.delete(keyOf(job.does, item));
    if (gone.length > 0) await this.#save();
  }

  async status(): Promise<{ fields: Record<string, unknown>; lines: string[] }> {
    const set_aside = this.list()
      .slice(0, mostListed)
      .map(({ job, item, table, failures, since, fault }) => ({
        ...{ job, item, table, failures, since: isoTime(since) },
        ...{ code: fault.code, error: fault.message, remedy: fault.remedy },
      }));
    return { fields: { set_aside }, lines: [] };
  }

  async vitals(): Promise<{ problems: string[] }> {
    const problems = [...this.#byJob()].flatMap(([job, all]) => [
      ...all.slice(0, namedInJob).map(({ item, fault }) => {
        return `Cannot ${job} ${item}: ${fault.message.slice(0, 250).replace(/\.?$/, ".")} ${fault.remedy}`;
      }),
      ...(all.length > namedInJob ? [`Cannot ${job} ${plural(all.length - namedInJob, "more item")}.`] : []),
    ]);
    return { problems };
  }

  async metrics(): Promise<Metric[]> {
    const help = "Items that a background job has set aside. `hubward status` names them, with a remedy.";
    const samples = [...this.#byJob()].map(([job, { length }]) => ({ value: length, labels: { work: job } }));
    return [
      { name: "hubward_items_set_aside", help, type: "gauge", samples: samples.length > 0 ? samples : [{ value: 0 }] },
    ];
  }

  #byJob(): Map<string, SetAside[]> {
    const jobs = new Map<string, SetAside[]>(this.list().map(({ job }) => [job, []]));
    for (const one of this.#aside.values()) jobs.get(one.job)?.push(one);
    return jobs;
  }

  async #setAside(job: Job, { name, table }: Item, cause: Fault): Promise<Fault> {
    const { clock } = this.system;
    const before = this.#aside.get(keyOf(job.does, name));
    const { kind, code, message } = cause;
    const fault = code === "internal" ? new Fault(kind, code, message, job.remedy, { cause }) : cause;
    const failures = (before?.failures ?? 0) + 1;
    this.#aside.set(keyOf(job.does, name), {
      ...{
        job: job.does,
        item: name,
        table,
        holdsRows: job.holdsRows,
        fault: fault.toJSON(),
        failures,
        since: before?.since ?? clock.now(),
      },
      dueAt: clock.elapsed() + backoff(this.system, failures, ...job.retryMs),
    });
    if (message !== before?.fault.message) {
      this.log.error({ code, remedy: fault.remedy, err: cause.cause }, `cannot ${job.does} ${name}: ${message}`);
      await this.#save();
    }
    return fault;
  }

  async #save(): Promise<void> {
    const note = this.#note;
    if (!note) return;
    const { disk } = this.system;
    const saved = this.#saving.run(async () => {
      const some = [...this.#byJob().values()].flatMap((all) => all.slice(0, mostListed));
      await disk.remove(note);
      if (some.length > 0) disk.create(note, Buffer.from(JSON.stringify(some)));
    });
    return saved.catch((err: unknown) => this.log.warn({ err }, "cannot note the items that are set aside"));
  }
}
