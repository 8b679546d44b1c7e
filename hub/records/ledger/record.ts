import { type RawBuilder, type Selectable, sql } from "kysely";
import type { ArtifactEntry, VerifiedSegment } from "../../../protocol/ledger.js";
import { tableOf } from "../../../protocol/names.js";
import { everything, includes, intersect, type Range, type Ranges, rangesOf, union } from "../../../protocol/ranges.js";
import { partitionTime } from "../../../src/delivery/outbox.js";
import { inChunks, insertRows } from "../../../src/platform/state/state.js";
import type { Db } from "../db.js";
import { extentOf, type Gap } from "../gaps.js";
import { recordRerun } from "../reruns/record.js";
import type { RecordTables } from "../schema.js";
import { recordTables } from "../schema.js";
import { recordSourceGap } from "../source-gaps.js";
import { type EpochName, holdingsOf, parseHoldings } from "./epochs.js";
import { recordFork } from "./forks.js";
import { alignTwins, prunedReason, writeOff } from "./losses.js";
import { findRereads } from "./rereads.js";

/** A spoke's ledger as one delivery shows it. */
export interface LedgerNews {
  epoch: string;
  publicKey: string;
  /** The spoke's last entry, which the segments need not include. */
  head: number;
  segments: VerifiedSegment[];
}

export interface ArtifactKey {
  path: string;
  sha256: string;
}

/** The state of the hub's copy of an artifact, if it has one. */
export type StateOf = (artifact: ArtifactKey) => RecordTables["artifacts"]["state"] | undefined;

type EpochRow = Selectable<RecordTables["epochs"]>;
type Declared = ArtifactKey & Pick<ArtifactEntry, "size" | "at" | "rows" | "time">;

async function extend(db: Db, name: EpochName, entries: Range[], settled: Ranges): Promise<void> {
  const before = await holdingsOf(db, name);
  const all = union(before.entries, entries);
  await recordTables(db)
    .updateTable("epochs")
    .set({ entries: JSON.stringify(all), settled: JSON.stringify(intersect(union(before.settled, settled), all)) })
    .where("spoke_id", "=", name.spoke)
    .where("epoch", "=", name.epoch)
    .execute();
}

/** When and how a delivery came. */
export interface Occasion {
  now: number;
  /** It came over a link, which shows that its epoch is in use at this moment. */
  isLive: boolean;
}

async function noteHead(trx: Db, spoke: string, news: LedgerNews, { now, isLive }: Occasion): Promise<EpochRow> {
  const key = { spoke_id: spoke, epoch: news.epoch };
  const head = Math.max(news.head, news.segments.at(-1)?.last ?? 0);
  const read = recordTables(trx)
    .selectFrom("epochs")
    .selectAll()
    .where((row) => row.and(key));
  const known = await read.executeTakeFirst();
  if (known && known.head_seq >= head && !((known.superseded || known.abandoned) && isLive)) return known;
  const grown = head > (known?.head_seq ?? -1) && { head_seq: head, grew_at: now };
  await recordTables(trx)
    .insertInto("epochs")
    .values({
      ...key,
      public_key: news.publicKey,
      head_seq: head,
      grew_at: now,
      entries: "[]",
      settled: "[]",
      superseded: 0,
    })
    .onConflict((conflict) =>
      conflict.columns(["spoke_id", "epoch"]).doUpdateSet({ ...grown, superseded: 0, ...(isLive && { abandoned: 0 }) }),
    )
    .execute();
  return read.executeTakeFirstOrThrow();
}

async function recordCheckpoint(trx: Db, { spoke, epoch }: EpochName, seqs: Ranges): Promise<void> {
  const epochs = await recordTables(trx).selectFrom("epochs").selectAll().where("spoke_id", "=", spoke).execute();
  const pruned = JSON.stringify(union(JSON.parse(epochs.find((one) => one.epoch === epoch)?.pruned ?? "[]"), seqs));
  await recordTables(trx)
    .updateTable("epochs")
    .set({ pruned })
    .where("spoke_id", "=", spoke)
    .where("epoch", "=", epoch)
    .execute();
  const names = epochs.filter((one) => one.epoch === epoch || one.superseded).map((one) => one.epoch);
  await writeOff(trx, spoke, names, seqs, prunedReason);
}

export function gapOf({ spoke, epoch }: EpochName, declared: Declared): Omit<Gap, "seq" | "state"> {
  const { path, sha256, size, at, time } = declared;
  return {
    spoke_id: spoke,
    epoch,
    path,
    sha256,
    size,
    at: time?.min ?? partitionTime(path) ?? at,
    ...extentOf(declared),
    table_name: tableOf(path),
    reason: null,
  };
}

/** For an upsert of gaps: takes these columns from the new row if it meets a condition. */
function fromNewRow(condition: RawBuilder<unknown>, columns: (keyof Gap)[]): object {
  const choose = (column: string): unknown =>
    sql`case when ${condition} then ${sql.ref(`excluded.${column}`)} else ${sql.ref(`gaps.${column}`)} end`;
  return Object.fromEntries(columns.map((column) => [column, choose(column)]));
}

/** Stores new entries, and a gap for each artifact that they declare and no table has. */
export async function recordLedger(
  trx: Db,
  spoke: string,
  news: LedgerNews,
  stateOf: StateOf,
  occasion: Occasion,
): Promise<void> {
  const { epoch, segments } = news;
  const [name, key] = [
    { spoke, epoch },
    { spoke_id: spoke, epoch },
  ];
  const chain = await noteHead(trx, spoke, news, occasion);
  const held = parseHoldings(chain).entries;
  const fresh = segments.flatMap((segment) => segment.entries).filter(({ seq }) => !includes(held, seq));
  if (fresh.length === 0) return;

  const heads = segments.map(({ first, last, previous, signature }) => ({ ...key, first, last, previous, signature }));
  for (const rows of inChunks(heads)) {
    await recordTables(trx)
      .insertInto("segments")
      .values(rows)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
  const rows = fresh.map(({ seq, text, hash, entry }) => ({
    spoke_id: spoke,
    epoch,
    seq,
    kind: entry?.kind ?? "unknown",
    text,
    hash,
  }));
  await insertRows(recordTables(trx), "entries", rows);

  const settled: number[] = [];
  const gaps = new Map<number, Gap>();
  for (const { seq, entry } of fresh) {
    if (entry?.kind === "artifact") {
      const state = stateOf(entry);
      if (state === "held" || state === "superseded") settled.push(seq);
      else gaps.set(seq, { ...gapOf(name, entry), seq, state: state ?? "missing" });
      continue;
    }
    settled.push(seq);
    if (entry?.kind === "source_gap") await recordSourceGap(trx, spoke, entry);
    if (entry?.kind === "loss" && !stateOf(entry)) {
      const gap = gaps.get(entry.of) ?? gapOf(name, entry);
      gaps.set(entry.of, { ...gap, seq: entry.of, state: "lost", reason: entry.reason });
    }
  }
  for (const rows of inChunks([...gaps.values()])) {
    await recordTables(trx)
      .insertInto("gaps")
      .values(rows)
      // A loss may arrive before or after the entry that it is about, and only that entry knows its rows.
      .onConflict((conflict) =>
        conflict.columns(["spoke_id", "epoch", "seq"]).doUpdateSet({
          ...fromNewRow(sql`excluded.state = 'lost'`, ["state", "reason"]),
          ...fromNewRow(sql`excluded.rows is not null`, ["at", "min_time", "max_time", "is_long", "rows"]),
        }),
      )
      .execute();
  }
  const spans = segments.map(({ first, last }): Range => [first, last]);
  await extend(trx, name, spans, rangesOf(settled));

  let hasNews = gaps.size > 0;
  // A late drive can declare what its spoke has given up since.
  if (hasNews)
    await writeOff(trx, spoke, [epoch], chain.abandoned ? everything : JSON.parse(chain.pruned), prunedReason);
  for (const { seq, entry } of fresh) {
    if (entry?.kind === "fork") await recordFork(trx, name, seq, entry, occasion.now);
    else if (entry?.kind === "checkpoint") await recordCheckpoint(trx, name, entry.pruned);
    else continue;
    hasNews = true;
  }
  if (hasNews) await alignTwins(trx, spoke);
  for (const { entry } of fresh) if (entry?.kind === "rerun") await recordRerun(trx, spoke, entry, occasion.now);
  const firstRun = fresh.find(({ entry }) => entry?.kind === "run" || entry?.kind === "fork");
  if (firstRun) await findRereads(trx, name, firstRun.seq);
}

/** Brings the gaps on these paths, in every epoch, in line with what the hub now has. */
export async function reviewGaps(trx: Db, spoke: string, paths: string[], stateOf: StateOf): Promise<void> {
  const settled = new Map<string, number[]>();
  for (const some of inChunks(paths)) {
    const onPaths = recordTables(trx)
      .selectFrom("gaps")
      .select(["epoch", "seq", "path", "sha256"])
      .where("spoke_id", "=", spoke);
    for (const gap of await onPaths.where("path", "in", some).execute()) {
      const state = stateOf(gap);
      if (state === "conflict") {
        const row = recordTables(trx).updateTable("gaps").where("spoke_id", "=", spoke).where("epoch", "=", gap.epoch);
        await row.where("seq", "=", gap.seq).set({ state, reason: null }).execute();
      } else if (state) {
        const seqs = settled.get(gap.epoch) ?? [];
        settled.set(gap.epoch, seqs);
        seqs.push(gap.seq);
      }
    }
  }
  for (const [epoch, seqs] of settled) {
    const inEpoch = recordTables(trx).deleteFrom("gaps").where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    for (const some of inChunks(seqs)) await inEpoch.where("seq", "in", some).execute();
    await extend(trx, { spoke, epoch }, [], rangesOf(seqs));
  }
}
