// Gaps and holds as a person would say them.
import { isoTime, plural } from "../../platform/text/format.js";
import { holdText, rowsText } from "../../platform/text/holds.js";
import { type AnswerHold, type Completeness, type Gap, type GapKind, gapKinds } from "./completeness.js";
import { spanText } from "./spans.js";

/** The holds that need a person. Every answer on their table names them. */
export const troubles = ["failing", "paused", "quarantined", "unreadable", "unshippable"];
const [listed, told] = [100, 5];

/** What is known of some tables, before it is put in words. */
export interface Known {
  gaps: Gap[];
  holds: AnswerHold[];
  /** Infinite if no spoke bears on them. Zero if one has declared nothing. */
  through: number;
  byContact: number;
}

export const gapStates: Record<GapKind, string> = {
  missing: "declared but not received",
  lost: "lost",
  conflict: "held back by a conflict",
  unreadable: "unreadable",
  unseen: "not seen, and may declare more",
  lost_at_source: "lost at the source",
  behind: "not computed yet",
};

export function gapSentence(gap: Gap, now: number): string {
  const { table, spoke, kind, count, rows, reason, example, via } = gap;
  const because = reason ? `, ${reason.replace(/\.$/, "")}` : "";
  if (table === null) {
    const what = kind === "missing" ? plural(count, "parcel") : plural(count, "ledger entry", "ledger entries");
    return `${what} of ${spoke} ${gapStates[kind]}${because}.`;
  }
  const place = via ? `${table}, which is made from ${via},` : table;
  const span = `${gap.partly ? "parts of " : ""}${spanText(gap, now)}`;
  if (kind === "behind")
    return `${place} has not caught up${gap.from === undefined ? "" : ` with ${span} (UTC)`}${because}.`;
  const lacks = `in ${place.replace(/,$/, "")}, ${spoke} lacks ${span}${rows === undefined ? "" : `, ${rowsText(rows)}`}`;
  if (kind === "lost_at_source") return `${lacks}, ${gapStates[kind]} (${reason?.replace(/\.$/, "")}).`;
  const what = plural(count, kind === "unreadable" ? "file" : "artifact");
  const named = `${gapStates[kind]}${count > 1 ? ", such as" : ":"} ${example}`;
  if (gap.from !== undefined) return `${lacks}${because} (UTC; ${what} of ${spoke} ${named}).`;
  return `${place} has ${what} of ${spoke} ${named}${kind === "missing" ? because : ""}.`;
}

export function holdNotices(holds: AnswerHold[]): string[] {
  const notices = holds.slice(0, told).map((hold) => `Note: on ${hold.spoke}, ${holdText(hold)}.`);
  return holds.length > told
    ? [...notices, `${plural(holds.length - told, "more note")}: see hubward.holds.`]
    : notices;
}

/** For an error's message. The notes after these quote pipelines' errors, so a pipeline's next would hold its last. */
export const gapNotices = ({ gaps, notices }: Completeness): string[] =>
  notices.slice(0, Math.min(gaps.length, told + 1));

/** Says what is known to be absent from the tables that were read. */
export function describe(
  { gaps, holds, through, byContact }: Known,
  reads: { table: string; warnings: string[] }[],
  now: number,
  sentenceOf = gapSentence,
): Completeness {
  const tables = [...new Set(reads.map(({ table }) => table))];
  const heard_through = through > 0 && through < Infinity ? (isoTime(through) ?? null) : null;
  const notices = gaps.slice(0, told).map((gap) => `Incomplete: ${sentenceOf(gap, now)}`);
  if (gaps.length > told) notices.push(`${plural(gaps.length - told, "more gap")}: see hubward.coverage.`);
  if (gaps.length === 0 && tables.length > 0) {
    notices.push(`Complete: no known gaps in ${tables.join(", ")}${heard_through ? `, as of ${heard_through}` : ""}.`);
  }
  notices.push(...holdNotices(holds), ...reads.flatMap(({ warnings }) => warnings));
  const counts = Object.fromEntries(gapKinds.map((kind) => [kind, 0])) as Record<Gap["kind"], number>;
  for (const { kind, count } of gaps) counts[kind] += count;
  return {
    ...{ complete: gaps.length === 0, tables, heard_through, judged_by_contact: byContact, ...counts },
    quarantined: holds.reduce((sum, { reason, rows = 0 }) => sum + (reason === "quarantined" ? rows : 0), 0),
    failing: holds.filter(({ reason }) => reason === "failing").length,
    gaps: gaps.slice(0, listed).map((gap) => ({ ...gap, from: isoTime(gap.from), until: isoTime(gap.until) })),
    holds: holds.slice(0, listed),
    notices,
  };
}
