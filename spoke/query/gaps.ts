// What an answer on a spoke lacks of all that the spoke has taken in.
import { Fault } from "../../protocol/fault.js";
import type { TimeRange } from "../../protocol/ledger.js";
import { bearsOn, holdsOf } from "../../src/platform/holds.js";
import { isoTime } from "../../src/platform/text/format.js";
import { holdText, rowsText } from "../../src/platform/text/holds.js";
import type { AnswerHold, Completeness, Demand, Gap } from "../../src/sql/answer/completeness.js";
import { describe, gapSentence, troubles } from "../../src/sql/answer/describe.js";
import { spanOf, spanText } from "../../src/sql/answer/spans.js";
import { allTime, type Filter, touches } from "../../src/sql/files/filter.js";
import type { SpokeNode } from "../node.js";
import type { TableFile } from "./files.js";

/** What a query read of one table. */
export interface TableRead {
  table: string;
  filters: Filter[];
  /** Those that it would have read. */
  deleted: TableFile[];
  unreadable: string[];
  warnings: string[];
}

export const spanOfTime = (time?: TimeRange): typeof allTime =>
  time ? { min_time: time.min, max_time: time.max } : allTime;

function deletedGaps(spoke: string, { table, deleted }: TableRead): Gap[] {
  return [true, false].flatMap((isSynced): Gap[] => {
    const files = deleted.filter((file) => file.isSynced === isSynced);
    if (files.length === 0) return [];
    const span = files
      .map(({ time }) => spanOfTime(time))
      .reduce((a, b) => ({
        min_time: Math.min(a.min_time, b.min_time),
        max_time: Math.max(a.max_time, b.max_time),
      }));
    const rows = files.every((file) => file.rows !== undefined)
      ? files.reduce((sum, { rows = 0 }) => sum + rows, 0)
      : undefined;
    const cause = isSynced ? { kind: "missing" as const, reason: "the hub has them" } : { kind: "lost" as const };
    return [
      { table, spoke, count: files.length, ...spanOf(span), rows, example: `${spoke}/${files[0]?.path}`, ...cause },
    ];
  });
}

/** Nothing is kept of a pruned entry, but it was written before the next one that is. */
async function prunedUntil({ ledger }: SpokeNode): Promise<number | undefined> {
  const last = ledger.pruned.at(-1)?.[1];
  if (last === undefined) return undefined;
  const [next] = await ledger.read([[last + 1, last + 1]]);
  return next ? JSON.parse(next.text).at : allTime.max_time;
}

async function gapsOf(node: SpokeNode, reads: TableRead[]): Promise<Gap[]> {
  const spoke = node.id;
  const [losses, until] = [await node.ledger.ofKind("source_gap"), await prunedUntil(node)];
  return reads.flatMap((read): Gap[] => {
    const { table, filters } = read;
    const counts = ({ from = allTime.min_time, until = allTime.max_time }: Pick<Gap, "from" | "until">): boolean =>
      touches(filters, { spoke_id: spoke, min_time: from, max_time: until });
    const one = { table, spoke, count: 1 };
    return [
      ...read.unreadable.map((example): Gap => ({ ...one, kind: "unreadable", example })),
      ...deletedGaps(spoke, read),
      ...(until !== undefined && counts({ until })
        ? [{ ...one, kind: "missing", until, reason: "the hub has any that there were" } as const]
        : []),
      ...losses
        .filter(({ entry }) => bearsOn(entry, [table]) && counts(entry))
        .map(
          ({ entry: { from, until, rows, source, reason } }): Gap => ({
            ...one,
            kind: "lost_at_source",
            from,
            until,
            rows,
            reason: `${source}: ${reason}`,
          }),
        ),
    ];
  });
}

function sentenceOf(gap: Gap, now: number): string {
  if (gap.kind !== "missing") return gapSentence(gap, now);
  const rows = gap.rows === undefined ? "rows" : rowsText(gap.rows);
  return `${gap.spoke} has deleted ${rows} of ${gap.table} from ${spanText(gap, now)} (UTC; ${gap.reason}).`;
}

/** With a demand, it throws unless there are no gaps and all that came before `through` is in the tables. */
export async function judge(
  node: SpokeNode,
  reads: TableRead[],
  askedAt: number,
  demand?: Demand,
): Promise<Completeness> {
  const gaps = await gapsOf(node, reads);
  const own = reads.filter(({ filters }) => touches(filters, { spoke_id: node.id, ...allTime }));
  const tables = own.map(({ table }) => table);
  // The answer has the write buffer's rows, whose hold has no name.
  const all =
    tables.length > 0
      ? (await holdsOf(node.services, tables)).filter(({ reason, name }) => reason !== "buffered" || name)
      : [];
  const holds = all
    .filter(
      ({ reason, since = Infinity }) => [...troubles, "open_window"].includes(reason) || since < (demand?.through ?? 0),
    )
    .map(
      ({ tables: held, since, ...hold }): AnswerHold => ({
        ...{ ...hold, spoke: node.id, since: isoTime(since) },
        table: held ? (tables.find((table) => bearsOn({ tables: held }, [table])) ?? null) : null,
      }),
    );
  const through = Math.min(askedAt, ...all.flatMap(({ since }) => since ?? []));
  const completeness = describe({ gaps, holds, through, byContact: 0 }, reads, askedAt, sentenceOf);
  const isLate = through < (demand?.through ?? 0);
  if (!demand || (completeness.complete && !isLate)) return completeness;
  const late = `${node.id} has its rows only through ${isoTime(through)}${holds.map((hold) => `; ${holdText(hold)}`).join("")}.`;
  const message = [...(completeness.complete ? [] : completeness.notices), ...(isLate ? [late] : [])].join("\n");
  const details = { complete: false, completeness };
  const remedy = completeness.complete ? "Ask again later." : "Ask for a later time, or ask the hub.";
  throw new Fault(completeness.complete ? "unavailable" : "integrity", "incomplete", message, remedy, { details });
}
