import type { Logger } from "pino";
import { Fault } from "../../protocol/fault.js";
import { Items } from "./items.js";
import type { Metric, Service } from "./service.js";
import type { Wakeup } from "./system/clock.js";
import { backoff, type System } from "./system/system.js";
import { isoTime } from "./text/format.js";

export interface Loop {
  /** What it does, to follow "cannot": `scan data/`. */
  job: string;
  /** The wait after a turn, unless that returns another. */
  everyMs: number;
  /** The wait before the first turn. */
  firstMs?: number;
  /** Ends a wait early. */
  wakeup?: Wakeup;
  /** The waits after failures double from the first of these to the second. */
  retryMs?: [first: number, longest: number];
  /** Set where a wake-up is no reason to try again sooner after a failure. */
  waitsOutRetries?: boolean;
  /** Set where the loop's owner reports its failures in its own words. */
  isReported?: boolean;
}

interface Failure {
  fault: Fault;
  count: number;
  since: number;
}

/** One failure may be a moment's trouble, and is only logged. */
const problemAfterFailures = 3;
/** No wake-up ends this much of the wait after a failure. The failed turn, or each refused write, may have raised one. */
const leastRetryMs = 1000;

/** Runs a node's background work, tries it again when it fails, and reports what keeps failing. */
export class Loops implements Service {
  readonly #failures = new Map<Loop, Failure>();
  /** For a turn that has many items, of which one may fail by itself. */
  readonly items: Items;

  constructor(
    private readonly system: System,
    private readonly log: Logger,
  ) {
    this.items = new Items(system, log);
  }

  /** Takes turns until `signal` aborts, and never rejects. A turn that returns a number sets the next wait. */
  async repeat(loop: Loop, signal: AbortSignal, turn: () => Promise<unknown>): Promise<void> {
    const { everyMs, firstMs, wakeup, retryMs = [Math.min(everyMs, 60_000), Math.max(everyMs, 10_000)] } = loop;
    const wait = (ms: number): Promise<unknown> => wakeup?.wait(ms, signal) ?? this.system.clock.sleep(ms, signal);
    if (firstMs !== undefined) await wait(firstMs);
    while (!signal.aborted) {
      let waitMs: number;
      try {
        const asked = await turn();
        waitMs = typeof asked === "number" ? asked : everyMs;
        this.#failures.delete(loop);
      } catch (error) {
        if (signal.aborted) break;
        waitMs = backoff(this.system, this.#noteFailure(loop, Fault.from(error)), ...retryMs);
        const firmMs = wakeup ? Math.min(waitMs, loop.waitsOutRetries ? Infinity : leastRetryMs) : 0;
        if (firmMs > 0) await this.system.clock.sleep(firmMs, signal);
        waitMs -= firmMs;
      }
      await wait(waitMs);
    }
    this.#failures.delete(loop);
  }

  async status(): Promise<{ fields: Record<string, unknown>; lines: string[] }> {
    const failing_jobs = [...this.#failures].map(([{ job }, { fault, count, since }]) => ({
      ...{ job, failures: count, since: isoTime(since) },
      ...{ error: fault.message, remedy: fault.remedy },
    }));
    return { fields: { failing_jobs, ...(await this.items.status()).fields }, lines: [] };
  }

  async vitals(): Promise<{ problems: string[] }> {
    const lasting = [...this.#failures].filter(
      ([loop, { count }]) => !loop.isReported && count >= problemAfterFailures,
    );
    const own = lasting.map(([{ job }, { fault }]) => `Cannot ${job}: ${fault.message}`);
    return { problems: [...own, ...(await this.items.vitals()).problems] };
  }

  async metrics(): Promise<Metric[]> {
    const help = "Background jobs whose last turn failed.";
    return [
      { name: "hubward_background_jobs_failing", help, type: "gauge", samples: [{ value: this.#failures.size }] },
      ...(await this.items.metrics()),
    ];
  }

  /** Returns how many turns in a row have failed. */
  #noteFailure(loop: Loop, fault: Fault): number {
    const before = this.#failures.get(loop);
    const failure = { fault, count: (before?.count ?? 0) + 1, since: before?.since ?? this.system.clock.now() };
    this.#failures.set(loop, failure);
    if (fault.message !== before?.fault.message) {
      const { code, remedy, cause } = fault;
      this.log.error({ code, remedy, err: cause }, `cannot ${loop.job}: ${fault.message}`);
    }
    return failure.count;
  }
}
