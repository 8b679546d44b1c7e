import { type Ranges, ranges, subtract } from "../../../protocol/ranges.js";
import type { Holdings } from "../../../protocol/receipt.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";

export interface EpochName {
  spoke: string;
  epoch: string;
}

/** One chain of a spoke's ledger. */
export interface Epoch extends EpochName {
  publicKey: string;
  /** The highest entry that the spoke is known to have written. */
  head: number;
  held: Holdings;
  /** The entries up to `head` that the hub lacks. */
  holes: Ranges;
  /** A later epoch has taken over its entries. */
  superseded: boolean;
  /** Its device has been replaced, or has lost its state. */
  abandoned: boolean;
}

export const isCurrentEpoch = ({ superseded, abandoned }: Epoch): boolean => !superseded && !abandoned;

export async function listEpochs(db: Db, { spoke, epoch }: Partial<EpochName> = {}): Promise<Epoch[]> {
  let query = recordTables(db).selectFrom("epochs").selectAll();
  if (spoke !== undefined) query = query.where("spoke_id", "=", spoke);
  if (epoch !== undefined) query = query.where("epoch", "=", epoch);
  return (await query.execute()).map((row) => {
    const held = parseHoldings(row);
    return {
      ...{ spoke: row.spoke_id, epoch: row.epoch, publicKey: row.public_key, head: row.head_seq, held },
      holes: row.head_seq > 0 ? subtract([[1, row.head_seq]], held.entries) : [],
      superseded: row.superseded === 1,
      abandoned: row.abandoned === 1,
    };
  });
}

export function parseHoldings(row: { entries: string; settled: string } | undefined): Holdings {
  const parse = (text = "[]"): Ranges => ranges.parse(JSON.parse(text));
  return { entries: parse(row?.entries), settled: parse(row?.settled) };
}

export async function holdingsOf(db: Db, { spoke, epoch }: EpochName): Promise<Holdings> {
  const query = recordTables(db).selectFrom("epochs").select(["entries", "settled"]);
  return parseHoldings(await query.where("spoke_id", "=", spoke).where("epoch", "=", epoch).executeTakeFirst());
}
