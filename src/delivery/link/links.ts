import type { LinkBill, Vitals } from "../../../protocol/notices.js";
import type { BaseNode } from "../../platform/module.js";
import { billOf } from "./bill.js";
import { Link } from "./link.js";
import { Meter } from "./meter.js";
import { type LinkSettings, type LinksSettings, usualHeartbeatMs } from "./settings.js";

/** A hub from 0.1.0 cannot be told of a batch, and calls a spoke silent after a day. */
const longestBatchedHeartbeatMs = 6 * 3_600_000;

/** `ppp*` matches `ppp0`. */
function matchesInterface(pattern: string, name: string | undefined): boolean {
  return pattern.endsWith("*") ? (name?.startsWith(pattern.slice(0, -1)) ?? false) : name === pattern;
}

/** The configured links, and which of them the routing table offers now. */
export class Links {
  private constructor(
    private readonly node: BaseNode,
    /** In order of preference. */
    readonly named: Link[],
    /** Stands for a route that no link describes. */
    readonly unknown: Link,
  ) {}

  /** `meters` are by link name, and outlast a change of settings. */
  static async open(
    node: BaseNode,
    hubUrl: string,
    { links, sync }: LinksSettings,
    meters: Map<string, Meter>,
  ): Promise<Links> {
    async function meterOf(name: string, isMetered: boolean): Promise<Meter> {
      const meter = meters.get(name) ?? (await Meter.open(node, name));
      meters.set(name, meter);
      meter.isMetered ||= isMetered;
      return meter;
    }
    const linkOf = (policy: LinkSettings, meter: Meter): Link => {
      const batchMs = Math.min(policy.batch ?? 0, longestBatchedHeartbeatMs);
      const isUsual = policy.heartbeat === undefined && sync.heartbeat === usualHeartbeatMs;
      const quietMs = isUsual && batchMs > usualHeartbeatMs ? batchMs : undefined;
      const heartbeat = quietMs ?? policy.heartbeat ?? sync.heartbeat;
      return new Link(node, policy.url ?? hubUrl, { ...policy, heartbeat, quietMs }, meter);
    };
    const named: Link[] = [];
    for (const policy of links.length > 0 ? links : [{ name: "default", lowest_priority: "low" } as LinkSettings]) {
      const isMetered = (policy.daily_budget ?? policy.monthly_budget) !== undefined;
      named.push(linkOf(policy, await meterOf(policy.name, isMetered)));
    }
    // An unknown route may be the dear one: it is charged to the last metered link, or carries only what is urgent.
    const metered = named.findLast((link) => link.isMetered);
    const cautious = metered?.policy ?? { lowest_priority: "urgent", heartbeat: 3_600_000 };
    const name = "unknown route";
    const meter = metered?.meter ?? (await meterOf(name, false));
    const unknown = linkOf({ ...cautious, name, url: hubUrl, interface: undefined }, meter);
    return new Links(node, named, unknown);
  }

  /** Whether the answer of `routed` can change while the daemon runs. */
  get dependOnRoute(): boolean {
    return this.named.some((link) => link.policy.interface);
  }

  get tightestBudget(): Vitals["budget"] {
    const all = this.named.flatMap(({ name: link, budget, spent }) =>
      budget.allowances.map(({ period, limit, left }) => ({
        ...{ link, period, used: limit - left, limit },
        spent: period === spent?.period || undefined,
      })),
    );
    return all.find(({ spent }) => spent) ?? all.sort((a, b) => b.used * a.limit - a.used * b.limit)[0];
  }

  get meters(): Meter[] {
    return [...new Set([...this.named, this.unknown].map(({ meter }) => meter))];
  }

  get bills(): LinkBill[] {
    const now = this.node.system.clock.now();
    const hasOwnBill = !this.unknown.isMetered && this.unknown.meter.used.month_bytes > 0;
    return [...this.named, ...(hasOwnBill ? [this.unknown] : [])].map((link) => billOf(link, now));
  }

  /** For each URL, the first link that describes the route to it. */
  async routed(): Promise<Link[]> {
    const routed = new Map<string, Link>();
    for (const link of this.named) {
      if (routed.has(link.url)) continue;
      const pattern = link.policy.interface;
      // With no route at all, the request that follows gives the better error.
      const name = pattern && (await this.node.system.network.interfaceTo(new URL(link.url)).catch(() => undefined));
      if (!pattern || matchesInterface(pattern, name)) routed.set(link.url, link);
    }
    return routed.size > 0 ? [...routed.values()] : [this.unknown];
  }
}
