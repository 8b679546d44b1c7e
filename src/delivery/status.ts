import { fingerprint } from "../../protocol/crypto.js";
import type { FaultBody } from "../../protocol/fault.js";
import type { Bill } from "../../protocol/notices.js";
import { countOf, subtract } from "../../protocol/ranges.js";
import { formatBytes, formatDuration, isoTime, plural, printable } from "../platform/text/format.js";
import type { Delivery } from "./delivery.js";
import { billLines } from "./link/bill.js";
import type { LinkHold } from "./link/link.js";
import { type OutboxState, outboxStates } from "./schema.js";
import type { WireStatus } from "./uplink/sender.js";
import type { Uplink } from "./uplink/uplink.js";

interface LinkStatus {
  name: string;
  url: string;
  state: "ready" | "no_route" | "failing" | LinkHold["reason"];
  bytes_today?: number;
  bytes_this_month?: number;
  bytes_left?: number;
  /** The part of `bytes_left` that only urgent data and news of the spoke may use. */
  reserve_bytes?: number;
  next_batch_seconds?: number;
  max_request_bytes?: number;
}

export interface HeldBack extends LinkHold {
  artifacts: number;
  bytes: number;
}

export interface DeliveryStatus extends Record<OutboxState, number>, Partial<WireStatus> {
  spoke_id: string;
  hub_id: string;
  /** Of the key that signs its ledger, as `check-proof` wants it. */
  key_fingerprint: string;
  /** Whether `synced` stands on signed receipts. An Arc hub gives none. */
  receipts: "signed" | "none";
  pending_bytes: number;
  oldest_unsent_at?: string;
  oldest_unsent_seconds?: number;
  /** Why unsent data has not gone. */
  waiting?: { reason: string; message: string; remedy?: string };
  /** What the links' policy keeps back now: in all, with the reason for the most urgent of it, and by reason. */
  held_back: { artifacts: number; bytes: number; reason?: LinkHold["reason"]; message?: string; reasons?: HeldBack[] };
  /** How long what may be sent would take, at the speed last seen. */
  drain_seconds?: number;
  ledger: { epoch: string; entries: number; unsent: number };
  last_contact_at?: string;
  last_synced_at?: string;
  seconds_since_last_sync?: number;
  last_error?: FaultBody;
  links: LinkStatus[];
  bill: Bill;
}

const unsentStates: OutboxState[] = ["pending", "in_flight", "exported"];
const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0);
const finite = (value: number): number | undefined => (Number.isFinite(value) ? value : undefined);

export async function deliveryStatus(delivery: Delivery, uplink: Uplink): Promise<DeliveryStatus> {
  const { outbox, identity, ledger, receipts, node } = delivery;
  const now = node.system.clock.now();
  const rows = outbox.db.selectFrom("outbox");
  const counted = rows.select(({ fn }) => ["state", fn.countAll<number>().as("count")]).groupBy("state");
  const counts = await counted
    .where(
      "state",
      "in",
      outboxStates.filter((state) => state !== "synced"),
    )
    .execute();
  // Counting the whole table is several times quicker than counting its largest state.
  const { all } = await rows.select(({ fn }) => fn.countAll<number>().as("all")).executeTakeFirstOrThrow();
  counts.push({ state: "synced", count: all - sum(counts.map(({ count }) => count)) });
  const backlog = await rows
    .select(({ fn, eb, val }) => [
      "priority",
      fn.countAll<number>().as("artifacts"),
      fn.sum<number>(eb("size", "-", fn.coalesce("bytes_sent", val(0)))).as("bytes"),
      fn.min("created_at").as("oldest"),
    ])
    .where("state", "in", unsentStates)
    .groupBy("priority")
    .orderBy("priority")
    .execute();
  const byState = Object.fromEntries(
    outboxStates.map((state) => [state, counts.find((row) => row.state === state)?.count ?? 0]),
  );

  const routed = await uplink.routed();
  const best = (await uplink.likeliest())?.channel;
  const holds = await uplink.holds();
  const kept = backlog.filter(({ priority }) => holds[priority]);
  const reasons: HeldBack[] = [];
  for (const { priority, artifacts, bytes } of kept) {
    const [hold, last] = [holds[priority] as LinkHold, reasons.at(-1)];
    if (last?.reason !== hold.reason) reasons.push({ ...hold, artifacts, bytes });
    else Object.assign(last, { artifacts: last.artifacts + artifacts, bytes: last.bytes + bytes });
  }
  const held_back = {
    artifacts: sum(kept.map((row) => row.artifacts)),
    bytes: sum(kept.map((row) => row.bytes)),
    ...(reasons[0] && { reason: reasons[0].reason, message: reasons[0].message, reasons }),
  };

  const pending_bytes = sum(backlog.map(({ bytes }) => bytes));
  const oldest = finite(Math.min(...backlog.map((row) => row.oldest)));
  const entries = await ledger.head();
  const unsentEntries = subtract(await ledger.kept(), receipts.known.entries);
  const signed = identity.hub.protocol === "hubward";
  const lastSynced = await outbox.lastSyncedAt();
  const goodput = best?.gauge.goodput;
  // A command has counted no failures of its own.
  const isOnlyRouteFailing = uplink.health.fault !== undefined && routed.length === 1;
  const status: DeliveryStatus = {
    spoke_id: identity.spoke,
    hub_id: identity.hub.id,
    key_fingerprint: fingerprint(identity.key.publicKey),
    receipts: signed ? "signed" : "none",
    ...(byState as Record<OutboxState, number>),
    pending_bytes,
    oldest_unsent_at: isoTime(oldest),
    oldest_unsent_seconds: oldest === undefined ? undefined : Math.max(0, Math.round((now - oldest) / 1000)),
    held_back,
    drain_seconds:
      goodput && backlog.length > kept.length ? Math.ceil((pending_bytes - held_back.bytes) / goodput) : undefined,
    ledger: { epoch: ledger.epoch, entries, unsent: signed ? countOf(unsentEntries) : 0 },
    last_contact_at: isoTime(uplink.health.last_contact_at),
    last_synced_at: isoTime(lastSynced),
    seconds_since_last_sync: lastSynced === undefined ? undefined : Math.max(0, Math.round((now - lastSynced) / 1000)),
    last_error: uplink.health.fault,
    ...(await uplink.sender.wireStatus?.()),
    links: uplink.routes
      .filter((route) => route.channel.link !== uplink.links.unknown || routed.includes(route))
      .map((route) => {
        const { link, gauge } = route.channel;
        const left = Math.max(0, link.budget.leftKeeping(0));
        const isFailing = route.failures > 0 || isOnlyRouteFailing;
        const state = link.hold()?.reason ?? (isFailing ? "failing" : link.spent ? "budget" : "ready");
        const batchMs = route.batchAt === undefined ? undefined : route.batchAt - node.system.clock.elapsed();
        return {
          name: link.name,
          url: link.url,
          state: routed.includes(route) ? state : "no_route",
          bytes_today: link.meter.used.day_bytes,
          bytes_this_month: link.meter.used.month_bytes,
          bytes_left: finite(left),
          reserve_bytes: finite(left - Math.max(0, link.budget.leftKeeping(1))),
          next_batch_seconds: batchMs && Math.max(0, Math.ceil(batchMs / 1000)),
          max_request_bytes: finite(gauge.maxRequestBytes),
        };
      }),
    bill: { as_of: new Date(now).toISOString(), links: uplink.links.bills },
  };
  return { ...status, waiting: backlog.length > 0 ? whyWaiting(status, uplink, node.url !== undefined) : undefined };
}

function whyWaiting(status: DeliveryStatus, uplink: Uplink, isDaemon: boolean): DeliveryStatus["waiting"] {
  const { held_back, last_error, pending, in_flight, exported } = status;
  if (!uplink.settings.enabled) {
    const message =
      pending > 0 ? "Network sync is off, so it waits for a drive." : "It is on a drive, and waits for the ack.";
    return { reason: "courier", message };
  }
  if (in_flight > 0) return { reason: "sending", message: "It is being sent." };
  if (pending === 0) return { reason: "courier", message: "It is on a drive, and waits for the ack." };
  if (held_back.reason && held_back.artifacts === pending + exported) {
    return { reason: held_back.reason, message: held_back.message ?? "" };
  }
  if (last_error) return { reason: last_error.code, message: last_error.message, remedy: last_error.remedy };
  if (isDaemon) return { reason: "sending", message: "It is about to be sent." };
  return {
    reason: "no_daemon",
    message: "The daemon is not running.",
    remedy: "Run `hubward serve` or `hubward sync`.",
  };
}

function linkLine({ name, url, state, bytes_left, reserve_bytes, next_batch_seconds }: LinkStatus): string {
  const facts = [
    state.replace("_", " "),
    bytes_left !== undefined && `${formatBytes(bytes_left)} of budget left`,
    reserve_bytes && `${formatBytes(reserve_bytes)} of it in reserve`,
    next_batch_seconds && `next batch in ${formatDuration(next_batch_seconds * 1000)}`,
  ];
  return `link     ${name} (${url}): ${facts.filter(Boolean).join(", ")}`;
}

export function statusLines(status: DeliveryStatus, now: number): string[] {
  const { waiting, held_back, last_error, last_contact_at: contact, drain_seconds: drain, links } = status;
  const lines = [
    `hub      ${status.hub_id}, ${contact ? `last contact ${formatDuration(now - Date.parse(contact))} ago` : "no contact yet"}`,
    status.receipts === "none" && "         An Arc hub gives no signed receipts: synced means only that it said so.",
    ...links.map(linkLine),
    `outbox   ${outboxStates.map((state) => `${status[state]} ${state.replace("_", " ")}`).join(", ")}`,
    waiting &&
      `unsent   ${formatBytes(status.pending_bytes)}, the oldest ${formatDuration((status.oldest_unsent_seconds ?? 0) * 1000)} old` +
        (drain === undefined ? "" : `, about ${formatDuration(drain * 1000)} to send`),
    waiting && `why      ${waiting.message} ${waiting.remedy ?? ""}`,
    ...(held_back.reasons ?? []).map(
      ({ artifacts, bytes, message }) =>
        `policy   holds back ${plural(artifacts, "artifact")} (${formatBytes(bytes)}). ${message}`,
    ),
    status.wire === "plain" &&
      "wire     plain, so readings cost several times as much. The hub is older than 0.2.0, or the compact wire is off.",
    status.sent_as_bytes &&
      `wire     ${plural(status.sent_as_bytes.artifacts, "artifact")} (${formatBytes(status.sent_as_bytes.bytes)}) went as bytes, ` +
        `not as values. The last reason: ${status.sent_as_bytes.reason}`,
    last_error && last_error.code !== waiting?.reason && `error    ${last_error.message} ${last_error.remedy}`,
    status.failed > 0 && "failed   `hubward outbox --state failed` says why; `requeue` or `dismiss` them.",
    ...billLines(status.bill.links),
  ];
  return lines.flatMap((line) => (line ? [printable(line).trimEnd()] : []));
}
