// Is data leaving? What waits, and why?
import { tableOf } from "../../protocol/names.js";
import type { OutboxState } from "../../src/delivery/schema.js";
import { tablePath } from "../../src/delivery/waits.js";
import { formatBytes, formatDuration } from "../../src/platform/text/format.js";
import { holdText } from "../../src/platform/text/holds.js";
import type { SpokeNode } from "../node.js";
import { type Answer, answer, type Status } from "./facts.js";

export interface Waiting {
  what: string;
  why: string;
  artifacts?: number;
  bytes?: number;
  since?: number;
}

type LinkStatus = Status["links"][number];

/** The holds that mean rows are on this device and in no artifact yet. */
const keptReasons = ["buffered", "running", "settling", "open_window", "quarantined", "unreadable", "unshippable"];
const unsentStates: OutboxState[] = ["pending", "in_flight", "exported", "failed"];

const linkWords: Record<LinkStatus["state"], Parameters<typeof answer>> = {
  ready: ["good", "Ready"],
  batch: ["good", "Sends in batches"],
  priority: ["info", "Only for what is urgent"],
  window: ["info", "Outside its time windows"],
  budget: ["warn", "Budget used up"],
  failing: ["bad", "Failing"],
  no_route: ["off", "No route"],
};

export function judgeLink({ state, bytes_today = 0, bytes_left, next_batch_seconds }: LinkStatus): Answer {
  return answer(
    ...linkWords[state],
    `${formatBytes(bytes_today)} today${bytes_left === undefined ? "" : `, and ${formatBytes(bytes_left)} of its budget left`}.`,
    next_batch_seconds !== undefined && `Its next batch is in ${formatDuration(next_batch_seconds * 1000)}.`,
  );
}

export function judgeLeaving({ links, last_error, last_contact_at, held_back }: Status, usesNetwork: boolean): Answer {
  if (!usesNetwork) return answer("info", "By drive", "Network sync is off. `hubward export` writes a drive.");
  if (last_error) return answer("bad", "No", last_error.message, last_error.remedy);
  const routed = links.filter(({ state }) => state !== "no_route");
  if (routed.length === 0) return answer("bad", "No", "No link has a route to the hub.");
  if (routed.every(({ state }) => state === "window" || state === "budget")) {
    return answer("warn", "Not now", held_back.message);
  }
  if (!last_contact_at) return answer("warn", "Not yet", "It has not reached the hub so far.");
  const isAllSent = (held_back.reasons ?? []).every(({ reason }) => reason === "batch");
  return isAllSent ? answer("good", "Yes") : answer("info", "In part");
}

/** All that is on this device and not on the hub: first what cannot be delivered, and then the oldest. */
export async function waitingOn({ outbox, uplink }: SpokeNode, status: Status): Promise<Waiting[]> {
  const groups = await outbox.db
    .selectFrom("outbox")
    .select(({ fn }) => [
      ...(["state", "priority"] as const),
      tablePath.as("example"),
      fn.countAll<number>().as("artifacts"),
      fn.sum<number>("size").as("bytes"),
      fn.min("created_at").as("since"),
      fn.min("path").as("path"),
      fn.max("last_error").as("error"),
    ])
    .where("state", "in", unsentStates)
    .groupBy(["example", "state", "priority"])
    .orderBy((row) => row("state", "!=", "failed"))
    .orderBy("since")
    .execute();
  const linkHolds = await uplink.holds();

  function whyOf({ state, priority, error }: (typeof groups)[number]): string {
    if (state === "failed")
      return `It cannot be delivered. ${error ?? ""} \`hubward outbox --state failed\` lists each.`;
    if (state === "in_flight") return "It is being sent.";
    if (state === "exported") return "It is on a drive, and waits for the ack.";
    if (!uplink.settings.enabled) return "It waits for a drive.";
    return linkHolds[priority]?.message ?? (status.last_error ? "Its delivery is failing." : "It is about to be sent.");
  }

  const kept = status.holds.filter(({ reason }) => keptReasons.includes(reason));
  return [
    ...groups.map((group) => {
      const { example, path, artifacts, bytes, since } = group;
      const what = tableOf(example) ?? (artifacts > 1 ? `${path} and other files` : path);
      return { what, why: whyOf(group), artifacts, bytes, since };
    }),
    ...kept.map((hold) => ({
      what: hold.tables?.join(", ") || (hold.name ?? "Rows"),
      why: `Not delivered yet: ${holdText(hold)}.`,
      since: hold.since === undefined ? undefined : Date.parse(hold.since),
    })),
  ];
}
