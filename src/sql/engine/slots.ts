import { Fault } from "../../../protocol/fault.js";

const longestQueue = 100;

interface Waiter {
  owner: string;
  start(): void;
}

/**
 * Lets a number of queries run at once, and the next few wait their turn. No owner gets every slot, unless there is
 * only one, and a free slot goes to the owner that has the fewest.
 */
export class Slots {
  readonly #waiting = new Set<Waiter>();
  readonly #held = new Map<string, number>();
  running = 0;

  constructor(private readonly limit: number) {}

  get isContended(): boolean {
    return this.#waiting.size > 0;
  }

  /** Returns the function that frees the slot. Rejects with the signal's reason. */
  async take(owner: string, signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.#hasRoomFor(owner)) this.#count(owner, 1);
    else await this.#wait(owner, signal);
    return () => {
      this.#count(owner, -1);
      const able = [...this.#waiting].filter((waiter) => this.#hasRoomFor(waiter.owner));
      able.sort((a, b) => this.#heldBy(a.owner) - this.#heldBy(b.owner))[0]?.start();
    };
  }

  #heldBy(owner: string): number {
    return this.#held.get(owner) ?? 0;
  }

  #hasRoomFor(owner: string): boolean {
    return this.running < this.limit && this.#heldBy(owner) < Math.max(1, this.limit - 1);
  }

  #count(owner: string, change: number): void {
    this.running += change;
    this.#held.set(owner, this.#heldBy(owner) + change);
    if (this.#heldBy(owner) === 0) this.#held.delete(owner);
  }

  #wait(owner: string, signal: AbortSignal): Promise<void> {
    if ([...this.#waiting].filter((waiter) => waiter.owner === owner).length >= longestQueue) {
      const remedy = "Try again shortly, or raise query.concurrency.";
      throw new Fault("busy", "too_many_queries", "Too many queries are waiting.", remedy, {
        details: { retry_after: 1 },
      });
    }
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(waiter);
        reject(signal.reason);
      };
      const waiter = {
        owner,
        start: (): void => {
          this.#waiting.delete(waiter);
          signal.removeEventListener("abort", leave);
          this.#count(owner, 1);
          resolve();
        },
      };
      this.#waiting.add(waiter);
      signal.addEventListener("abort", leave);
    });
  }
}
