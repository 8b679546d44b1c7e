// The one definition of a spoke's health. The console shows it, and alerts report its changes.
import { formatBytes, formatDuration, plural } from "../../../src/platform/text/format.js";
import { heartbeatMs } from "../../identity/origins.js";
import { waitTexts } from "../../query/completeness/waits.js";
import type { SpokeView } from "../registry/module.js";
import { backlogOf, type History } from "./history.js";
import { type AlertSettings, type Kind, kinds, severities } from "./settings.js";

/** Worst first. */
export const healths = ["failing", "warning", "waiting", "healthy", "disabled"] as const;
export type Health = (typeof healths)[number];

export interface Condition {
  kind: Kind;
  /** Tells conditions of one kind apart: a failed run's pipeline. */
  subject?: string;
  message: string;
  remedy: string;
  /** It will not pass by itself, so an admin may acknowledge it. */
  lasting?: boolean;
}

/** What had happened when an admin last acknowledged a spoke's lasting conditions. */
export interface Acknowledgement {
  losses: number;
  /** Unset if it was acknowledged by 0.1.0. */
  source_gaps?: number;
  forks: number;
  runs: string[];
}

export interface Facts {
  spoke: SpokeView;
  history: History;
  acknowledged?: Acknowledgement;
  settings: AlertSettings;
  now: number;
}

const tolerableSkewMs = 60_000;
const longestBatchBelievedMs = 6 * 3_600_000;
const fullShare = 0.9;

export function acknowledgementOf(spoke: SpokeView, { runs = [] }: History): Acknowledgement {
  const failed = runs.flatMap(({ failure }) => failure?.run ?? []);
  return {
    losses: spoke.lost + spoke.lost_entries,
    source_gaps: spoke.lost_at_source,
    forks: spoke.forks,
    runs: failed,
  };
}

/** The first label that matches wins. */
export function silenceAllowed({ labels, via, vitals }: SpokeView, settings: AlertSettings): number {
  const own = Object.entries(labels).map((pair) => pair.join("="));
  const rule = Object.entries(settings.silent_after_by_label).find(([label]) => own.includes(label));
  const batchMs = Math.min(vitals?.quiet_ms ?? 0, longestBatchBelievedMs);
  return (rule?.[1] ?? settings.silent_after) + batchMs + (via ? heartbeatMs : 0);
}

function counted(artifacts: number, entries: number): string {
  const parts = [
    artifacts > 0 && plural(artifacts, "artifact"),
    entries > 0 && plural(entries, "ledger entry", "ledger entries"),
  ];
  return parts.filter(Boolean).join(" and ");
}

/** The spoke's own reasons for what it has declared and not delivered. */
const whyHeld = ({ holds = [] }: SpokeView): string => waitTexts(holds).join(", or ");

function heldRemedy({ holds = [], via }: SpokeView): string {
  if (holds.some(({ reason }) => reason === "undeliverable"))
    return "`hubward requeue --all` on the device tries again.";
  const asking = via ? "" : " To get some of it sooner, ask for it under Gaps, or with `hubward fetch`.";
  return `It comes when a link may carry it, or by drive.${asking}`;
}

type Finding = Omit<Condition, "kind">;

const rules: Record<Kind, (facts: Facts) => Finding | Finding[] | false | undefined> = {
  fork: ({ spoke, acknowledged }) =>
    spoke.forks > (acknowledged?.forks ?? 0) && {
      message: `Its ledger has forked${spoke.forks > 1 ? ` ${spoke.forks} times` : ""}`,
      remedy: "The device was restored from an image, or cloned. The hub keeps both histories.",
      lasting: true,
    },

  gap({ spoke, history: { awaited }, acknowledged, settings, now }) {
    const isLost = spoke.lost + spoke.lost_entries > (acknowledged?.losses ?? 0);
    const isOverdue = awaited && backlogOf(spoke) > 0 && now - awaited.since >= settings.gap_after;
    const lost = isLost && `${counted(spoke.lost, spoke.lost_entries)} lost`;
    const overdue =
      isOverdue &&
      `${counted(spoke.missing, spoke.unseen_entries)} missing, the oldest for ${formatDuration(now - awaited.since)}`;
    const isLostAtSource = spoke.lost_at_source > (acknowledged?.source_gaps ?? 0);
    const atSource =
      isLostAtSource && `A source lost rows ${spoke.lost_at_source > 1 ? `${spoke.lost_at_source} times` : "once"}`;
    const unreadable = spoke.unreadable > 0 && `${plural(spoke.unreadable, "file")} unreadable`;
    const remedies = [
      (lost || atSource) && "What is lost will not arrive; its gaps give the reason.",
      overdue && (whyHeld(spoke) ? heldRemedy(spoke) : "It has given no reason. Check its link or courier."),
      unreadable && "`hubward verify` names what cannot be read.",
    ];
    const late = overdue && [overdue, whyHeld(spoke)].filter(Boolean).join(", ");
    const message = [lost, atSource, late, unreadable].filter(Boolean).join("; ");
    return message !== "" && { message, remedy: remedies.filter(Boolean).join(" "), lasting: isLost || isLostAtSource };
  },

  silent({ spoke, settings, now }) {
    const silence = now - Date.parse(spoke.last_seen_at ?? spoke.registered_at ?? "");
    const allowed = silenceAllowed(spoke, settings);
    return (
      silence > allowed && {
        message: `${spoke.last_seen_at ? "Silent for" : "Never heard from, after"} ${formatDuration(silence)}`,
        remedy: `It should be heard within ${formatDuration(allowed)}. Check its power, and its link or courier.`,
      }
    );
  },

  failed_run: ({ history: { runs = [] }, acknowledged }) =>
    runs.flatMap(({ pipeline, failure }) => {
      if (!failure || acknowledged?.runs.includes(failure.run)) return [];
      const message = `Pipeline ${pipeline} failed${failure.error && `: ${failure.error}`}`;
      return { subject: pipeline, message, remedy: "It recovers with its next good run.", lasting: true };
    }),

  conflict: ({ spoke }) =>
    spoke.conflicts > 0 && {
      message: `${plural(spoke.conflicts, "artifact")} in conflict`,
      remedy: "A path came again with other content. Choose the copy that the tables use.",
    },

  held_back: ({ spoke }) =>
    backlogOf(spoke) > 0 &&
    whyHeld(spoke) !== "" && {
      message: `${counted(spoke.missing, spoke.unseen_entries)} missing, ${whyHeld(spoke)}`,
      remedy: heldRemedy(spoke),
    },

  backlog: ({ spoke, history }) =>
    backlogOf(spoke) > 0 &&
    history.backlog?.growing && {
      message: `Its backlog has grown to ${counted(spoke.missing, spoke.unseen_entries)}`,
      remedy: "It collects more than it delivers. Check its link's budget, windows and lowest priority.",
    },

  problem: ({ spoke: { vitals } }) =>
    (vitals?.problems?.length ?? 0) > 0 && {
      message: vitals?.problems?.join(" ") ?? "",
      remedy: "The device reports this. Run `hubward doctor` on it.",
    },

  disk: ({ spoke: { vitals: { disk } = {} } }) =>
    disk &&
    disk.free < disk.total * (1 - fullShare) && {
      message: `Its disk has ${formatBytes(disk.free)} free`,
      remedy: "Free some space, or shorten its `retention.keep_synced`.",
    },

  budget: ({ spoke: { vitals: { budget } = {} } }) =>
    budget &&
    (budget.spent || budget.used >= budget.limit * fullShare) && {
      message:
        `Link ${budget.link} has used ${formatBytes(budget.used)} of its ${budget.period} ${formatBytes(budget.limit)}` +
        (budget.spent ? ", and holds data back" : ""),
      remedy: "At the limit, data waits for the next period, another link or a drive. Urgent data may use the reserve.",
    },

  clock: ({ spoke: { clock_skew_ms: skew = 0 } }) =>
    Math.abs(skew) > tolerableSkewMs && {
      message: `Its clock is ${formatDuration(Math.abs(skew))} ${skew > 0 ? "ahead" : "behind"}`,
      remedy: "Delivery still works, but the times that it gives its rows are off. Set its clock.",
    },
};

/** Its conditions come worst first. A disabled spoke has none, since nothing is expected of it. */
export function assessSpoke(facts: Facts): { health: Health; conditions: Condition[] } {
  if (!facts.spoke.enabled) return { health: "disabled", conditions: [] };
  const conditions = kinds.flatMap((kind) => [rules[kind](facts) || []].flat().map((found) => ({ kind, ...found })));
  const [worst] = conditions;
  return { health: worst ? severities[worst.kind] : facts.spoke.last_route ? "healthy" : "waiting", conditions };
}
