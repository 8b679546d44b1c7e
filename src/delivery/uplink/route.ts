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
  /** When its next batch is due, if it has a `batch` and the daemon runs. */
  batchAt?: number;
}

export function heartbeatAt({ channel: { link }, calledAt }: Route): number {
  const gapMs = Math.max(link.policy.heartbeat, link.reserveHeartbeatMs);
  return calledAt === undefined && Number.isFinite(gapMs) ? 0 : (calledAt ?? 0) + gapMs;
}
