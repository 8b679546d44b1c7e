import type { Channel } from "../link/channel.js";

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

/** Data that comes as often as the heartbeat must not find one just ahead of it each time. */
const slackAfterData = 1.2;

export function heartbeatAt({ channel: { link }, calledAt, hasDelivered }: Route): number {
  const gapMs = Math.max(
    link.policy.heartbeat * (hasDelivered && !link.policy.quietMs ? slackAfterData : 1),
    link.reserveHeartbeatMs,
  );
  return calledAt === undefined && Number.isFinite(gapMs) ? 0 : (calledAt ?? 0) + gapMs;
}
