import { z } from "zod";
import type { BaseNode } from "../platform/module.js";
import { Fact } from "./fact.js";

const offsetFact = new Fact("hub_time_offset_ms", z.number());
/** A clock is taken as right if the hub's time bears it out this closely. */
const agreesWithinMs = 2000;
/** The monotonic clock drifts, and stands still while a device sleeps. */
const countedForMs = 86_400_000;

/** The hub's time as far as this node knows it. Where it is in doubt, it errs on the early side. */
export class HubTime {
  /** The hub's clock read `time` at some moment within `doubtMs` before `elapsed`. */
  #heard?: { time: number; elapsed: number; doubtMs: number };

  private constructor(
    private readonly node: BaseNode,
    private saved: number,
  ) {}

  static async open(node: BaseNode): Promise<HubTime> {
    return new HubTime(node, (await offsetFact.read(node.db)) ?? 0);
  }

  /** What to add to this node's clock. It follows that clock's jumps. */
  get offsetMs(): number {
    const { clock } = this.node.system;
    const heard = this.#heard;
    if (!heard || clock.elapsed() - heard.elapsed > countedForMs) return this.saved;
    const least = Math.floor(heard.time + clock.elapsed() - heard.elapsed - clock.now());
    // Both clocks are read in whole milliseconds.
    return least <= 2 && -least <= Math.min(heard.doubtMs + 2, agreesWithinMs) ? 0 : least;
  }

  /** Takes the time that the hub signed in answer to a request, which left at `sentAt` by the monotonic clock. */
  async learn(time: number, sentAt: number): Promise<void> {
    const elapsed = this.node.system.clock.elapsed();
    this.#heard = { time, elapsed, doubtMs: elapsed - sentAt };
    const { offsetMs } = this;
    if (Math.abs(offsetMs - this.saved) < agreesWithinMs / 2) return;
    await offsetFact.write(this.node.db, offsetMs);
    this.saved = offsetMs;
  }
}
