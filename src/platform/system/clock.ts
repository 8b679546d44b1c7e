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

/** A wait that can be ended early. A `wake` while nobody waits ends the next wait at once. */
export class Wakeup {
  #woken = new AbortController();

  constructor(private readonly clock: Clock) {}

  wake(): void {
    this.#woken.abort();
  }

  /** True when it was woken, false when the time ran out or `signal` aborted. */
  async wait(ms: number, signal?: AbortSignal): Promise<boolean> {
    // AbortSignal.any would leave a reference on the long-lived signal for each wait.
    const wake = (): void => this.wake();
    signal?.addEventListener("abort", wake);
    if (!signal?.aborted) await this.clock.sleep(ms, this.#woken.signal);
    signal?.removeEventListener("abort", wake);
    const isWoken = this.#woken.signal.aborted;
    if (isWoken) this.#woken = new AbortController();
    return isWoken && !signal?.aborted;
  }
}

/** Ticks after each `ms` until `signal` aborts: a heartbeat that goes with one piece of work. */
export async function* ticks(clock: Clock, ms: number, signal: AbortSignal): AsyncGenerator<void> {
  for (await clock.sleep(ms, signal); !signal.aborted; await clock.sleep(ms, signal)) yield;
}
