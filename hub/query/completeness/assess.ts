import { holdText } from "../../../src/delivery/hold-text.js";
import { allowsSpoke } from "../../../src/platform/auth/scope.js";
import { isoTime, plural } from "../../../src/platform/text/format.js";
import { fleetMoment, type HoldRow, listHolds } from "../../identity/holds.js";
import type { Engine } from "../../tables/engine.js";
import { ledgerGaps, lossesAtSource, spanOf, tableGaps } from "./gaps.js";
import { gapSentence, spanText } from "./sentences.js";
import { type AnswerHold, type Completeness, type Gap, gapKinds, spokesOf, type TableRead } from "./shape.js";

/** The holds that need a person. Every answer on their table names them. */
export const troubles = ["failing", "paused", "quarantined", "unreadable", "unshippable"];
const [listed, told] = [100, 5];

/** All that is known of some tables, before it is put in words. */
export interface Findings {
  /** Those that were read, and those that they are made from. */
  sources: TableRead[];
  gaps: Gap[];
  holds: AnswerHold[];
  /** Infinite if no spoke bears on them. Zero if one has declared nothing. */
  through: number;
  byContact: number;
}

export const answerHold = (hold: HoldRow, table: string | null): AnswerHold => ({
  ...{ spoke: hold.spoke_id, table: hold.table_key === "" ? null : table, reason: hold.reason },
  ...{ name: hold.name ?? undefined, since: isoTime(hold.since || undefined) },
  ...{ rows: hold.rows ?? undefined, detail: hold.detail ?? undefined },
});

/** The statements are the same few for each table, however many spokes there are. */
async function examine(engine: Engine, read: TableRead, found: Findings): Promise<void> {
  const { db, node } = engine;
  const { table, filters, unreadable } = read;
  const now = node.system.clock.now();
  const spokes = spokesOf(filters);
  const losses = await lossesAtSource(db, table, filters);
  found.sources.push(read);
  found.gaps = found.gaps.concat(await tableGaps(db, table, filters, { unreadable, losses }));
  for (const hold of await listHolds(db, { tables: [table], reasons: troubles })) {
    if (allowsSpoke({ spokes }, hold.spoke_id)) found.holds.push(answerHold(hold, table));
  }
  for (const loss of losses.filter(({ certain }) => !certain)) {
    const [since, detail] = [isoTime(spanOf(loss).from), spanText(spanOf(loss), now)];
    found.holds.push({ spoke: loss.spoke_id, table: null, reason: "replaced", since, detail });
  }
  const moment = await fleetMoment(db, table, spokes, now);
  found.through = Math.min(found.through, moment.through ?? Infinity);
  found.byContact = Math.max(found.byContact, moment.byContact);
}

export async function findingsOf(engine: Engine, reads: TableRead[]): Promise<Findings> {
  const found: Findings = { sources: [], gaps: [], holds: [], through: Infinity, byContact: 0 };
  for (const read of reads) await examine(engine, read, found);
  const spokes = spokesOf(found.sources.flatMap(({ filters }) => filters));
  found.gaps = found.gaps.concat((await ledgerGaps(engine.db)).filter(({ spoke }) => allowsSpoke({ spokes }, spoke)));
  // A pipeline that writes two of the tables is one hold.
  found.holds = [...new Map(found.holds.map((hold) => [JSON.stringify({ ...hold, table: null }), hold])).values()];
  return found;
}

export function holdNotices(holds: AnswerHold[]): string[] {
  const notices = holds.slice(0, told).map((hold) => `Note: on ${hold.spoke}, ${holdText(hold)}.`);
  return holds.length > told
    ? [...notices, `${plural(holds.length - told, "more note")}: see hubward.holds.`]
    : notices;
}

/** Says what the ledgers declare of the tables that were read, and the hub cannot show. */
export function describe({ gaps, holds, through, byContact }: Findings, reads: TableRead[], now: number): Completeness {
  const tables = [...new Set(reads.map(({ table }) => table))];
  const heard_through = through > 0 && through < Infinity ? (isoTime(through) ?? null) : null;
  const notices = gaps.slice(0, told).map((gap) => `Incomplete: ${gapSentence(gap, now)}`);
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
