import { sql } from "kysely";
import type { Entry, VerifiedSegment } from "../../../protocol/ledger.js";
import { chainHash } from "../../../protocol/ledger.js";
import type { Range, Ranges } from "../../../protocol/ranges.js";
import { includes, intersect } from "../../../protocol/ranges.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import type { EpochName } from "./epochs.js";

export function entryAt(
  db: Db,
  { spoke, epoch }: EpochName,
  seq: number,
): Promise<{ text: string; hash: string } | undefined> {
  return recordTables(db)
    .selectFrom("entries")
    .select(["text", "hash"])
    .where("spoke_id", "=", spoke)
    .where("epoch", "=", epoch)
    .where("seq", "=", seq)
    .executeTakeFirst();
}

const pageRows = 500;

/** The entries of some kinds within `seqs`, in order. */
export async function* entryPages<Kind extends Entry["kind"]>(
  db: Db,
  { spoke, epoch }: EpochName,
  kinds: Kind[],
  seqs: Ranges,
): AsyncGenerator<{ seq: number; entry: Extract<Entry, { kind: Kind }> }[]> {
  const entries = recordTables(db)
    .selectFrom("entries")
    .select(["seq", "text"])
    .where((row) => row.and({ spoke_id: spoke, epoch }))
    .where("kind", "in", kinds as string[])
    .orderBy("seq")
    .limit(pageRows);
  for (let [from, last] of seqs) {
    while (from <= last) {
      const page = await entries.where("seq", ">=", from).where("seq", "<=", last).execute();
      if (page.length > 0) yield page.map(({ seq, text }) => ({ seq, entry: JSON.parse(text) }));
      from = (page[pageRows - 1]?.seq ?? last) + 1;
    }
  }
}

/** Entries as they were signed, with the chain's hash up to each. */
export function entriesBetween(
  db: Db,
  { spoke, epoch }: EpochName,
  [first, last]: Range,
): Promise<{ seq: number; text: string; hash: string }[]> {
  const entries = recordTables(db)
    .selectFrom("entries")
    .select(["seq", "text", "hash"])
    .where((row) => row.and({ spoke_id: spoke, epoch }));
  return entries.where("seq", ">=", first).where("seq", "<=", last).orderBy("seq").execute();
}

/** What every spoke's ledger says of its orders, oldest first. */
export async function deployReports(
  db: Db,
): Promise<{ spoke_id: string; report: Extract<Entry, { kind: "deploy" }> }[]> {
  const entries = recordTables(db)
    .selectFrom("entries")
    .select(["spoke_id", "text"])
    .where("kind", "=", sql.lit("deploy"));
  return (await entries.orderBy("seq").execute()).map(({ spoke_id, text }) => ({ spoke_id, report: JSON.parse(text) }));
}

/** Whether a segment agrees with every stored entry that it overlaps or touches. If not, two devices wrote this epoch. */
export async function fitsChain(db: Db, held: Ranges, segment: VerifiedSegment): Promise<boolean> {
  const hashAt = (seq: number): string => segment.entries[seq - segment.first]?.hash ?? segment.previous;
  for (const [, last] of intersect(held, [[segment.first - 1, segment.last]])) {
    if ((await entryAt(db, segment, last))?.hash !== hashAt(last)) return false;
  }
  const next = includes(held, segment.last + 1) ? await entryAt(db, segment, segment.last + 1) : undefined;
  return !next || next.hash === chainHash(hashAt(segment.last), segment.last + 1, next.text);
}
