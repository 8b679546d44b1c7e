import { chainHash, type VerifiedSegment } from "../../../protocol/ledger.js";
import { includes, intersect, type Ranges, ranges } from "../../../protocol/ranges.js";
import type { Holdings } from "../../../protocol/receipt.js";
import type { HubDb } from "../schema.js";

export interface EpochName {
  spoke: string;
  epoch: string;
}

export function parseHoldings(row: { entries: string; settled: string } | undefined): Holdings {
  const parse = (text = "[]"): Ranges => ranges.parse(JSON.parse(text));
  return { entries: parse(row?.entries), settled: parse(row?.settled) };
}

export async function holdingsOf(db: HubDb, { spoke, epoch }: EpochName): Promise<Holdings> {
  const query = db.selectFrom("epochs").select(["entries", "settled"]);
  return parseHoldings(await query.where("spoke_id", "=", spoke).where("epoch", "=", epoch).executeTakeFirst());
}

export function entryAt(
  db: HubDb,
  { spoke, epoch }: EpochName,
  seq: number,
): Promise<{ text: string; hash: string } | undefined> {
  return db
    .selectFrom("entries")
    .select(["text", "hash"])
    .where("spoke_id", "=", spoke)
    .where("epoch", "=", epoch)
    .where("seq", "=", seq)
    .executeTakeFirst();
}

/** Whether a segment agrees with every stored entry that it overlaps or touches. If not, two devices wrote this epoch. */
export async function fitsChain(db: HubDb, held: Ranges, segment: VerifiedSegment): Promise<boolean> {
  const hashAt = (seq: number): string => segment.entries[seq - segment.first]?.hash ?? segment.previous;
  for (const [, last] of intersect(held, [[segment.first - 1, segment.last]])) {
    if ((await entryAt(db, segment, last))?.hash !== hashAt(last)) return false;
  }
  const next = includes(held, segment.last + 1) ? await entryAt(db, segment, segment.last + 1) : undefined;
  return !next || next.hash === chainHash(hashAt(segment.last), segment.last + 1, next.text);
}
