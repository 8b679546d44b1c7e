import { type Clock, realClock } from "../../src/platform/system/clock.js";

/** The real clock, which can also be moved forward. Sleeps that the move passes end at once. */
export class SkippingClock implements Clock {
  #skippedMs = 0;
  readonly #sleepers = new Set<() => void>();
  readonly #offsetMs: number;

  constructor(startsAt = Date.now()) {
    this.#offsetMs = startsAt - performance.now();
  }

  readonly now = (): number => Math.floor(this.#offsetMs + this.elapsed());
  readonly elapsed = (): number => performance.now() + this.#skippedMs;

  readonly sleep = async (ms: number, signal?: AbortSignal): Promise<void> => {
    const until = this.elapsed() + ms;
    do {
      const early = new AbortController();
      const wake = (): void => early.abort();
      this.#sleepers.add(wake);
      signal?.addEventListener("abort", wake);
      if (!signal?.aborted) await realClock.sleep(until - this.elapsed(), early.signal);
      signal?.removeEventListener("abort", wake);
      this.#sleepers.delete(wake);
    } while (this.elapsed() < until && !signal?.aborted);
  };

  skip(ms: number): void {
    this.#skippedMs += ms;
    for (const wake of this.#sleepers) wake();
  }
}
