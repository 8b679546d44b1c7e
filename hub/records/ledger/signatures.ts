import type { Db } from "../db.js";
import type { RecordTables } from "../schema.js";
import { recordTables } from "../schema.js";
import { entriesBetween } from "./entries.js";
import type { EpochName } from "./epochs.js";

/** A spoke's signature over the entries `first` to `last`, which follow the hash `previous`. */
export type SignedHead = Omit<RecordTables["segments"], "spoke_id" | "epoch">;

// The return type is Kysely's builder, so it is left to inference.
function headsOf(db: Db, { spoke, epoch }: EpochName) {
  return recordTables(db)
    .selectFrom("segments")
    .select(["first", "last", "previous", "signature"])
    .where((row) => row.and({ spoke_id: spoke, epoch }));
}

export const listHeads = (db: Db, name: EpochName): Promise<SignedHead[]> =>
  headsOf(db, name).orderBy("first").execute();

/** The last signed head that covers an entry or, if none does, the first one after it. */
export async function headFrom(db: Db, name: EpochName, seq: number): Promise<SignedHead | undefined> {
  const heads = headsOf(db, name).limit(1);
  const covering = heads.where("first", "<=", seq).where("last", ">=", seq).orderBy("first", "desc");
  return (await covering.executeTakeFirst()) ?? heads.where("first", ">", seq).orderBy("first").executeTakeFirst();
}

/** The entries from one up to the nearest signature, which is the least that proves it. */
export async function signedFrom(
  db: Db,
  name: EpochName,
  seq: number,
): Promise<{ first: number; previous: string; signature: string; texts: string[] }> {
  const covering = headsOf(db, name).where("first", "<=", seq).where("last", ">=", seq);
  const { first, last, previous, signature } = await covering.orderBy("last").executeTakeFirstOrThrow();
  const entries = await entriesBetween(db, name, [Math.max(first, seq - 1), last]);
  const before = seq === first ? previous : (entries.shift()?.hash ?? "");
  return { first: seq, previous: before, signature, texts: entries.map(({ text }) => text) };
}
