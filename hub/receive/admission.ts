import { Fault } from "../../protocol/fault.js";
import { jitter, type System } from "../../src/system/system.js";

const mostPerSpoke = 8;

/** An upload under way. `activity` grows while bytes arrive or the hub works on them. */
export interface Reception {
  activity: number;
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
    const reception = { activity: 0 };
    this.#bySpoke.set(spoke, own.set(nonce, reception));
    this.open++;
    try {
      return await work(reception);
    } finally {
      this.open--;
      own.delete(nonce);
      if (own.size === 0) this.#bySpoke.delete(spoke);
    }
  }

  /** Lets a spoke tell a slow upload from a dead one, which its own socket cannot. */
  activityOf(spoke: string): Record<string, number> | undefined {
    const own = this.#bySpoke.get(spoke);
    return own && Object.fromEntries([...own].map(([nonce, { activity }]) => [nonce, activity]));
  }
}
