import type { Vitals } from "../../../protocol/notices.js";
import type { BaseNode } from "../../platform/module.js";
import { Budget } from "./budget.js";
import { Link } from "./link.js";
import type { DeliverySettings, LinkSettings } from "./settings.js";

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

  static async open(node: BaseNode, hubUrl: string, { links, sync }: DeliverySettings): Promise<Links> {
    const linkOf = (policy: LinkSettings, budget: Budget | undefined): Link =>
      new Link(node, policy.url ?? hubUrl, { ...policy, heartbeat: policy.heartbeat ?? sync.heartbeat }, budget);
    const named: Link[] = [];
    for (const policy of links.length > 0 ? links : [{ name: "default", lowest_priority: "low" as const }]) {
      const metered = (policy.daily_budget ?? policy.monthly_budget) !== undefined;
      named.push(linkOf(policy, metered ? await Budget.open(node, policy) : undefined));
    }
    // An unknown route may be the dear one: it is charged to the last metered link, or carries only what is urgent.
    const metered = named.findLast((link) => link.budget);
    const cautious = metered?.policy ?? { lowest_priority: "urgent", heartbeat: 3_600_000 };
    const unknown = linkOf({ ...cautious, name: "unknown route", url: hubUrl, interface: undefined }, metered?.budget);
    return new Links(node, named, unknown);
  }

  /** Whether the answer of `routed` can change while the daemon runs. */
  get dependOnRoute(): boolean {
    return this.named.some((link) => link.policy.interface);
  }

  get tightestBudget(): Vitals["budget"] {
    const all = this.named.flatMap(({ name, budget, policy }) => {
      if (!budget) return [];
      const { bytes, period } = budget.left;
      const limit = policy[`${period}_budget`] ?? 0;
      return { link: name, period, used: limit - bytes, limit };
    });
    return all.sort((a, b) => b.used * a.limit - a.used * b.limit)[0];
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
