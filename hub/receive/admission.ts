import { Fault } from "../../protocol/fault.js";
import type { Clock } from "../../src/platform/system/clock.js";
import { jitter, type System } from "../../src/platform/system/system.js";

const mostPerSpoke = 8;
const abortWaitMs = 5000;

/** An upload under way. `activity` grows while bytes arrive or the hub works on them. */
export interface Reception {
  activity: number;
  /** Time spent waiting for the link to bring more. */
  waitedMs: number;
  abandoned: AbortController;
  ended?: Promise<unknown>;
}

export const newReception = (): Reception => ({ activity: 0, waitedMs: 0, abandoned: new AbortController() });

/** Passes a body on, and notes its progress in the reception, once there is one. */
export async function* noted(
  chunks: AsyncIterable<Buffer>,
  clock: Clock,
  receptionNow: () => Reception | undefined,
): AsyncGenerator<Buffer> {
  let askedAt = clock.elapsed();
  const note = (bytes: number): void => {
    const reception = receptionNow();
    if (!reception) return;
    reception.activity += bytes;
    reception.waitedMs += clock.elapsed() - askedAt;
  };
  for await (const chunk of chunks) {
    note(chunk.length);
    yield chunk;
    askedAt = clock.elapsed();
  }
  note(0);
}

/** Bounds the uploads under way, and shares the room fairly: the fuller the hub, the fewer each spoke may have. */
export class Admission {
  readonly #bySpoke = new Map<string, Map<string, Reception>>();
  open = 0;
  turnedAway = 0;

  constructor(
    private readonly system: System,
    private readonly slots: number,
  ) {}

  async during<T>(spoke: string, nonce: string, work: (reception: Reception) => Promise<T>): Promise<T> {
    const own = this.#bySpoke.get(spoke) ?? new Map<string, Reception>();
    // A spoke's second upload and beyond come from the first half of the slots, so the rest serve one spoke each.
    const share = this.open < this.slots / 2 ? mostPerSpoke : 1;
    if (this.open >= this.slots || own.size >= share) {
      this.turnedAway++;
      const details = { outcome: "backpressure", retry_after: Math.round(jitter(this.system, own.size > 0 ? 2 : 6)) };
      throw new Fault("busy", "hub_busy", "The hub is receiving all that it can.", "Try again shortly.", { details });
    }
    const reception = newReception();
    this.#bySpoke.set(spoke, own.set(nonce, reception));
    this.open++;
    try {
      const result = work(reception);
      reception.ended = result;
      return await result;
    } finally {
      this.open--;
      own.delete(nonce);
      if (own.size === 0) this.#bySpoke.delete(spoke);
    }
  }

  /** Ends a spoke's open uploads and lets them commit what they have. The hub is often not told that a link was cut. */
  async abortUploads(spoke: string): Promise<void> {
    const open = [...(this.#bySpoke.get(spoke)?.values() ?? [])];
    if (open.length === 0) return;
    for (const { abandoned } of open) abandoned.abort();
    const done = new AbortController();
    void Promise.allSettled(open.map(({ ended }) => ended)).then(() => done.abort());
    await this.system.clock.sleep(abortWaitMs, done.signal);
  }

  /** Lets a spoke tell a slow upload from a dead one, which its own socket cannot. */
  activityOf(spoke: string): Record<string, number> | undefined {
    const own = this.#bySpoke.get(spoke);
    return own && Object.fromEntries([...own].map(([nonce, { activity }]) => [nonce, activity]));
  }
}
