import { Fault } from "../../../protocol/fault.js";

const longestQueue = 100;

/** Lets a number of queries run at once, and the next few wait their turn. */
export class Slots {
  readonly #waiting = new Set<() => void>();
  running = 0;

  constructor(private readonly limit: number) {}

  /** Returns the function that frees the slot. Rejects with the signal's reason. */
  async take(signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.running < this.limit) this.running++;
    else await this.#wait(signal);
    return () => {
      const [next] = this.#waiting;
      if (next) next();
      else this.running--;
    };
  }

  #wait(signal: AbortSignal): Promise<void> {
    if (this.#waiting.size >= longestQueue) {
      const remedy = "Try again shortly, or raise query.concurrency.";
      throw new Fault("busy", "too_many_queries", "Too many queries are waiting.", remedy, {
        details: { retry_after: 1 },
      });
    }
    return new Promise((resolve, reject) => {
      const wake = (): void => {
        this.#waiting.delete(wake);
        signal.removeEventListener("abort", wake);
        if (signal.aborted) reject(signal.reason);
        else resolve();
      };
      this.#waiting.add(wake);
      signal.addEventListener("abort", wake);
    });
  }
}
