import { setTimeout } from "node:timers/promises";

export interface Clock {
  /** Wall time in Unix milliseconds. It may be wrong, and may jump. */
  now(): number;
  /** Milliseconds that only move forward. Measure every wait and age with this. */
  elapsed(): number;
  /** Resolves after `ms`, or at once when `signal` aborts. It never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

const longestTimerMs = 2 ** 31 - 1;

export const realClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  async sleep(ms, signal) {
    for (let left = Math.max(0, ms); left >= 0 && !signal?.aborted; left -= longestTimerMs) {
      await setTimeout(Math.min(left, longestTimerMs), undefined, { signal }).catch(() => {});
    }
  },
};

/** Lets a loop sleep until it is rung. A ring while the loop is awake ends its next sleep at once. */
export class Bell {
  #rung = new AbortController();

  constructor(private readonly clock: Clock) {}

  ring(): void {
    this.#rung.abort();
  }

  /** True when it was rung, false when the time ran out or `signal` aborted. */
  async wait(ms: number, signal?: AbortSignal): Promise<boolean> {
    // AbortSignal.any would leave a reference on the long-lived signal for each wait.
    const ring = (): void => this.ring();
    signal?.addEventListener("abort", ring);
    if (!signal?.aborted) await this.clock.sleep(ms, this.#rung.signal);
    signal?.removeEventListener("abort", ring);
    const rung = this.#rung.signal.aborted;
    if (rung) this.#rung = new AbortController();
    return rung && !signal?.aborted;
  }
}
