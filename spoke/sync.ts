import { Fault } from "../protocol/fault.js";
import { subtract } from "../protocol/ranges.js";
import { type DeliveryStatus, deliveryStatus } from "../src/delivery/status.js";
import type { Report } from "../src/platform/http/progress.js";
import type { SpokeNode } from "./node.js";

export interface SyncResult {
  discovered: number;
  /** Artifacts that a crash had left in flight. */
  recovered: number;
  already_present: number;
  sent: number;
  bytes_sent: number;
  /** Artifacts of which the hub has a part. */
  partial: number;
  /** Failed artifacts in the outbox, conflicts included, whenever they failed. */
  failed: number;
  skipped: number;
  duration_ms: number;
  conflicts: { path: string; their_sha256: string | null }[];
  held_back: DeliveryStatus["held_back"];
  /** Files in `data/` that cannot be shipped. */
  unshippable: { path: string; problem: string }[];
  receipts: DeliveryStatus["receipts"];
  warning?: string;
}

async function hasUnsentAnswer({ ledger, delivery }: SpokeNode): Promise<boolean> {
  const head = await ledger.head();
  const newest = await ledger.read(subtract([[Math.max(1, head - 15), head]], delivery.receipts.known.entries));
  return newest.some(({ text }) => JSON.parse(text).kind === "deploy");
}

/** One `sync`: gathers what is new while already sending, and ends when nothing is left that may be sent. */
export async function syncNow(node: SpokeNode, report: Report, signal: AbortSignal): Promise<SyncResult> {
  const { outbox, uplink, delivery, system } = node;
  if (!uplink.settings.enabled) {
    const remedy = "Use `hubward export`, or set sync.enabled to true.";
    throw new Fault("unavailable", "network_sync_off", "Network sync is off on this spoke.", remedy);
  }
  const startedAt = system.clock.elapsed();
  const before = { ...outbox.tally, ...uplink.sender.totals };
  const backlog = await outbox.db
    .selectFrom("outbox")
    .select(({ fn }) => [fn.sum<number>("size").as("size"), fn.sum<number>("bytes_sent").as("sent")])
    .where("state", "in", ["pending", "in_flight", "exported"])
    .executeTakeFirstOrThrow();
  const finished = new AbortController();
  const showProgress = async (): Promise<void> => {
    while (!finished.signal.aborted) {
      const total = backlog.size - backlog.sent + outbox.tally.added_bytes - before.added_bytes;
      const done = Math.min(total, uplink.sender.totals.bytes_sent - before.bytes_sent);
      if (total > 0) report({ label: "Sending", done, total });
      await system.clock.sleep(250, finished.signal);
    }
  };
  void showProgress();
  let gatheredAt = startedAt;
  const gathering = node.gather(signal).then(() => {
    gatheredAt = system.clock.elapsed();
  });
  async function deliver(): Promise<void> {
    const firstRoutes = uplink.routes;
    const failures = await uplink.drain(gathering, signal).then(
      () => [],
      (error: unknown) => [error],
    );
    // The answers to orders that came just now go in the same `sync`, also where one of them had to be undone.
    const { routes } = uplink;
    await delivery.notices.settled(signal);
    if (failures.length > 0 && routes === uplink.routes) throw failures[0];
    if (firstRoutes !== uplink.routes || (await hasUnsentAnswer(node))) await uplink.drain(Promise.resolve(), signal);
    // The hub should end up knowing that all this is declared, which a request from before the end could not say.
    const isTold = (): boolean => node.protocol === "arc" || delivery.notices.declarer.takenAt >= gatheredAt;
    for (let tries = 0; tries < 2 && !isTold(); tries++) await uplink.drain(Promise.resolve(), signal);
  }
  // With no link, all that was found must still reach the outbox before the failure is told.
  const outcomes = await Promise.allSettled([gathering, deliver()]);
  finished.abort();
  // Only now, so that nothing is dropped which could be sent.
  await node.storage.tidy();
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;

  const rows = outbox.db.selectFrom("outbox");
  const status = await deliveryStatus(delivery, uplink);
  const conflicts = rows
    .select(["path", "their_sha256"])
    .where("state", "=", "failed")
    .where("their_sha256", "is not", null);
  const partial = rows
    .select(({ fn }) => fn.countAll<number>().as("count"))
    .where("state", "=", "pending")
    .where("bytes_sent", ">", 0);
  const sent = uplink.sender.totals.sent - before.sent;
  const { recovered } = outbox.tally;
  outbox.tally.recovered = 0;
  return {
    discovered: outbox.tally.added - before.added,
    recovered,
    already_present: Math.max(0, outbox.tally.synced - before.synced - sent),
    sent,
    bytes_sent: uplink.sender.totals.bytes_sent - before.bytes_sent,
    partial: (await partial.executeTakeFirstOrThrow()).count,
    failed: status.failed,
    skipped: outbox.tally.skipped - before.skipped,
    duration_ms: Math.round(system.clock.elapsed() - startedAt),
    conflicts: await conflicts.limit(1000).execute(),
    held_back: status.held_back,
    unshippable: [...node.discovery.problems].map(([path, problem]) => ({ path, problem })),
    receipts: status.receipts,
    warning: status.receipts === "none" ? "An Arc hub gives no signed receipts." : undefined,
  };
}
