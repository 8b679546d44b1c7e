import { priorities } from "../../../protocol/names.js";
import type { BaseNode } from "../../platform/module.js";
import type { Budget } from "./budget.js";
import type { LinkSettings } from "./settings.js";

/** Why policy keeps a link from being used now. */
export interface Hold {
  reason: "window" | "budget" | "priority";
  message: string;
}

/** Room for one request's headers, its receipt and a connection. With less left, a budget counts as spent. */
export const requestReserveBytes = 4096;

/** One way to the hub, with its policy. */
export class Link {
  readonly name: string;
  /** The least urgent priority that it carries, as an index into `priorities`. */
  readonly lowest: number;
  #nextByteAt = 0;

  constructor(
    private readonly node: BaseNode,
    readonly url: string,
    readonly policy: LinkSettings & { heartbeat: number },
    readonly budget: Budget | undefined,
  ) {
    this.name = policy.name;
    this.lowest = priorities.indexOf(policy.lowest_priority);
  }

  get bytesLeft(): number {
    return this.budget?.left.bytes ?? Number.POSITIVE_INFINITY;
  }

  hold(): Hold | undefined {
    if (!this.isInWindow()) return { reason: "window", message: `Link ${this.name} is outside its time windows.` };
    if (this.budget && this.bytesLeft < 2 * requestReserveBytes) {
      return { reason: "budget", message: `Link ${this.name} has used its ${this.budget.left.period} budget.` };
    }
    return undefined;
  }

  isInWindow(): boolean {
    const { windows, timezone: timeZone } = this.policy;
    if (!windows) return true;
    const now = new Date(this.node.system.clock.now());
    const time = timeZone ? now.toLocaleTimeString("en-GB", { timeZone }) : now.toISOString().slice(11);
    const minute = Number(time.slice(0, 2)) * 60 + Number(time.slice(3, 5));
    return windows.some(({ from, to }) => (from < to ? from <= minute && minute < to : minute >= from || minute < to));
  }

  /** Waits until the rate cap, which all requests share, lets these bytes go. */
  async pace(bytes: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.node.system;
    if (!this.policy.rate) return;
    // A little credit makes up for timers that fire late.
    this.#nextByteAt = Math.max(this.#nextByteAt, clock.elapsed() - 50) + (bytes / this.policy.rate) * 1000;
    if (this.#nextByteAt > clock.elapsed()) await clock.sleep(this.#nextByteAt - clock.elapsed(), signal);
  }
}
