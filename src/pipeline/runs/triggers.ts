import type { Lease } from "../../platform/state/coordination.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Plan } from "../definition/plan.js";
import type { Timetable } from "../queue/timetable.js";
import type { Interval } from "../step.js";
import type { Runs } from "./runs.js";
import { tablesOf } from "./schema.js";

type Fired = "queued" | "idle" | "later";

const reloadMs = 2000;
/** A clock that is further behind the schedule than this was set back, and the schedule follows it. */
const setBackMs = 60_000;
const tryAgainMs = 3_600_000;

/** What a run that a watcher starts is said to be started by. */
const causeOf = (watcher: string): string => watcher.replace(/^on_/, "");

export async function timetableOf({ settings: { schedule, timezone, every } }: Plan): Promise<Timetable | undefined> {
  if (schedule === undefined && every === undefined) return undefined;
  const { cronTimetable, everyTimetable } = await import("../queue/timetable.js");
  return every === undefined ? cronTimetable(schedule ?? "", timezone) : everyTimetable(every);
}

/** Starts runs from schedules and watchers, for whatever pipelines are in the folder at the time. */
export class Triggers {
  readonly #watched = new Map<string, { digest: string; stop: AbortController; done: Promise<unknown> }>();
  readonly #firing = new Mutex();

  constructor(
    private readonly runs: Runs,
    private readonly lease: Lease,
  ) {}

  async run(): Promise<void> {
    const { signal } = this.lease;
    const { definitions, live, node } = this.runs;
    await node.loops.repeat({ job: "load pipelines", everyMs: reloadMs }, signal, async () => {
      await definitions.all().finally(() => this.#watch(definitions.loaded()));
      if (!node.coordination.hasPeers) await live.serve();
    });
    await live.stop();
    await this.#watch([]);
    await this.#firing.run(async () => {});
  }

  async #watch(plans: Plan[]): Promise<void> {
    for (const [name, { digest, stop, done }] of this.#watched) {
      if (!stop.signal.aborted && plans.some((plan) => plan.name === name && plan.digest === digest)) continue;
      stop.abort();
      await done;
      this.#watched.delete(name);
    }
    for (const plan of plans.filter(({ name }) => !this.#watched.has(name))) {
      const { node, definitions } = this.runs;
      const stop = new AbortController();
      const { triggers } = await definitions.language();
      const watchers = Object.entries(plan.triggers).map(async ([name, options]) => {
        await triggers.get(name)?.watch(options, () => void this.#fire(plan, causeOf(name)), node, stop.signal);
      });
      const failed = (error: unknown): void => {
        node.log.error({ pipeline: plan.name, err: error }, "a trigger failed, and will start again");
        stop.abort();
      };
      const done = Promise.all(
        [this.#keepSchedule(plan, stop.signal), this.#keepTrying(plan, stop.signal), ...watchers].map((watcher) =>
          watcher.catch(failed),
        ),
      );
      this.#watched.set(plan.name, { digest: plan.digest, stop, done });
    }
  }

  /** A watcher fires only for something new, and what a failed run left must not wait for that. */
  async #keepTrying(plan: Plan, signal: AbortSignal): Promise<void> {
    const [watcher] = Object.keys(plan.triggers);
    if (!watcher) return;
    await this.runs.node.loops.repeat({ job: `try ${plan.name} again`, everyMs: tryAgainMs }, signal, async () => {
      if ((await this.runs.pipelineState(plan.name))?.failing) await this.#fire(plan, causeOf(watcher));
    });
  }

  /** Ticks that were missed, by an outage, a pause or a slow run, become one run whose interval spans them all. */
  async #keepSchedule(plan: Plan, signal: AbortSignal): Promise<void> {
    const next = await timetableOf(plan);
    if (!next) return;
    const { lastTick } = await import("../queue/timetable.js");
    const { clock } = this.runs.node.system;
    const through = async (): Promise<number> =>
      (await this.runs.pipelineState(plan.name))?.scheduled_through ?? clock.now();
    let seen = await through();
    let setBackTo = Infinity;
    while (!signal.aborted) {
      const now = clock.now();
      if (seen > now + setBackMs) seen = setBackTo = now;
      const tick = lastTick(next, seen, now);
      let result: Fired | undefined;
      if (tick !== undefined) {
        const from = Math.min(await through(), setBackTo);
        // A run by hand may have covered this tick already.
        result = from < tick ? await this.#fire(plan, "schedule", { from, to: tick }) : "idle";
        if (result !== "later") seen = tick;
        if (result === "queued") setBackTo = Infinity;
      }
      // Short sleeps notice a clock that jumps, and a pause that ends.
      const waitMs = result === "later" ? Math.min(next(now) - now, reloadMs) : next(seen) - clock.now();
      await clock.sleep(Math.min(waitMs, setBackMs), signal);
    }
  }

  #fire(plan: Plan, trigger: string, interval?: Interval): Promise<Fired> {
    const { runs } = this;
    const { db, log } = runs.node;
    const fire = async (): Promise<Fired> => {
      const paused = (await runs.pipelineState(plan.name))?.paused;
      const running = (await runs.queue.list({ name: plan.name, status: ["running"] })).length > 0;
      // A watcher's run may wait in the queue; a tick waits here, so that its interval can grow.
      if ((interval && (paused || running)) || (await runs.hasWaiting(db, plan.name))) return "later";
      const reach = await runs.holds.reachOf(plan);
      if (await runs.isIdle(plan)) {
        if (!running) await runs.holds.noteIdle(plan.name, reach);
        return "idle";
      }
      await db.transaction().execute(async (trx) => {
        await this.lease.fence(trx);
        await runs.add(trx, plan, trigger, { params: {}, interval: interval ?? runs.present() });
        if (interval)
          await tablesOf(trx)
            .updateTable("pipelines")
            .set({ scheduled_through: interval.to })
            .where("name", "=", plan.name)
            .execute();
      });
      runs.runner.wake();
      return "queued";
    };
    return this.#firing.run(fire).catch((error: unknown) => {
      log.error({ pipeline: plan.name, err: error }, "cannot queue a run");
      return "later";
    });
  }
}
