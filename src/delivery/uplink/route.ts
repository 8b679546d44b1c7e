import type { Delivery } from "../delivery.js";
import { Channel } from "../link/channel.js";
import { Gauge } from "../link/gauge.js";
import { Links } from "../link/links.js";
import type { Meter } from "../link/meter.js";
import type { LinksSettings } from "../link/settings.js";

/** A link, and how it has been doing. Times are by the monotonic clock. */
export interface Route {
  channel: Channel;
  /** Failures in a row with no progress in between. */
  failures: number;
  retryAt: number;
  /** The end of a `Retry-After`, which even `sync` keeps to. */
  notBefore: number;
  /** When the hub was last called by it, with or without an answer. */
  calledAt?: number;
  /** That call delivered artifacts. */
  hasDelivered?: boolean;
  /** When its next batch is due, if it has a `batch` and the daemon runs. */
  batchAt?: number;
}

/** The ways to the hub that some settings give. */
export interface Ways {
  settings: LinksSettings;
  links: Links;
  routes: Route[];
}

export async function openWays(delivery: Delivery, settings: LinksSettings, meters: Map<string, Meter>): Promise<Ways> {
  const { node, identity } = delivery;
  const links = await Links.open(node, identity.hub.url, settings, meters);
  const routes: Route[] = [];
  for (const link of [...links.named, links.unknown]) {
    const channel = new Channel(delivery, link, await Gauge.open(node, link), settings.sync.stall_timeout);
    routes.push({ channel, failures: 0, retryAt: 0, notBefore: 0 });
  }
  return { settings: { links: settings.links, sync: settings.sync }, links, routes };
}

/** Data that comes as often as the heartbeat must not find one just ahead of it each time. */
const slackAfterData = 1.2;

export function heartbeatAt({ channel: { link }, calledAt, hasDelivered }: Route): number {
  const gapMs = Math.max(
    link.policy.heartbeat * (hasDelivered && !link.policy.quietMs ? slackAfterData : 1),
    link.reserveHeartbeatMs,
  );
  return calledAt === undefined && Number.isFinite(gapMs) ? 0 : (calledAt ?? 0) + gapMs;
}
