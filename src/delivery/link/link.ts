import { priorities } from "../../../protocol/names.js";
import type { BaseNode } from "../../platform/module.js";
import { wireOverhead } from "../../platform/system/network.js";
import { formatDuration } from "../../platform/text/format.js";
import { type Allowance, Budget, leastSpendBytes, requestRoomBytes } from "./budget.js";
import type { Meter } from "./meter.js";
import type { LinkSettings } from "./settings.js";

/** Why policy keeps artifacts from being sent now. */
export interface LinkHold {
  reason: "window" | "budget" | "priority" | "batch";
  link: string;
  message: string;
}

export interface Policy extends LinkSettings {
  heartbeat: number;
  /** Set where the heartbeat was slowed to keep pace with `batch`. */
  quietMs?: number;
}

export const urgent = priorities.indexOf("urgent");

/** The share of a reserve that each use must leave. So entries stop first, then heartbeats, and urgent data last. */
const leaves = { data: 1, entries: 0.75, heartbeats: 0.5, urgent: 0 };

/** One way to the hub, with its policy. */
export class Link {
  readonly name: string;
  readonly budget: Budget;
  /** The least urgent priority that it ever carries, as an index into `priorities`. */
  readonly lowestEver: number;
  /** Set between batches, while only urgent artifacts go. */
  isGathering = false;
  #nextByteAt = 0;

  constructor(
    private readonly node: BaseNode,
    readonly url: string,
    readonly policy: Policy,
    readonly meter: Meter,
  ) {
    this.name = policy.name;
    this.lowestEver = priorities.indexOf(policy.lowest_priority);
    this.budget = new Budget(policy, meter);
  }

  get isMetered(): boolean {
    return this.budget.allowances.length > 0;
  }

  /** The budget that has only its reserve left, or nothing. */
  get spent(): Allowance | undefined {
    return this.budget.spentKeeping(leaves.data);
  }

  /** The least urgent priority that it carries now. */
  get lowest(): number {
    return this.isGathering || this.spent ? urgent : this.lowestEver;
  }

  /** What artifacts of this priority may still cost. */
  bytesLeftFor(priority: number): number {
    return this.budget.leftKeeping(priority === urgent ? leaves.urgent : leaves.data);
  }

  /** What ledger entries that go without their artifacts may still cost. */
  get bytesLeftForEntries(): number {
    return Math.max(0, this.budget.leftKeeping(leaves.entries) - leastSpendBytes / 2);
  }

  /** Why an artifact of this priority cannot go now. If even an urgent one cannot, the link is closed. */
  hold(priority = urgent): LinkHold | undefined {
    const { name: link, policy, spent } = this;
    const because = (reason: LinkHold["reason"], text: string): LinkHold => ({
      reason,
      link,
      message: `Link ${link} ${text}.`,
    });
    if (!this.isInWindow()) return because("window", "is outside its time windows");
    const empty = this.budget.spentKeeping(leaves.urgent);
    if (empty) return because("budget", `has used its ${empty.period} budget`);
    if (priority === urgent) return undefined;
    if (priority > this.lowestEver) {
      return because("priority", `carries nothing below ${policy.lowest_priority} priority`);
    }
    if (spent) return because("budget", `has used its ${spent.period} budget, but for the reserve for urgent data`);
    if (this.isGathering) return because("batch", `sends a batch every ${formatDuration(policy.batch ?? 0)}`);
    return undefined;
  }

  /** Whether there is room to tell the hub that the budget is spent. Tries that fail must not use up the reserve. */
  canAffordNews(state: "connected" | "idle" | "failing"): boolean {
    const left = this.budget.leftKeeping(state === "failing" ? leaves.heartbeats : leaves.urgent);
    return this.isInWindow() && left >= requestRoomBytes + (state === "connected" ? 0 : this.#connectionBytes);
  }

  /** The time between heartbeats that makes their part of the reserve last. It is infinite once that is used. */
  get reserveHeartbeatMs(): number {
    const now = this.node.system.clock.now();
    const gaps = this.budget.allowances.map(({ left, reserve, endsAt }) => {
      if (left - reserve >= leastSpendBytes) return 0;
      const spare = left - leastSpendBytes - reserve * leaves.heartbeats;
      const contacts = Math.floor(spare / (requestRoomBytes + this.#connectionBytes));
      return contacts > 0 ? (endsAt - now) / contacts : Number.POSITIVE_INFINITY;
    });
    return Math.max(0, ...gaps);
  }

  get #connectionBytes(): number {
    return this.url.startsWith("https:") ? wireOverhead["https:"] : 0;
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
