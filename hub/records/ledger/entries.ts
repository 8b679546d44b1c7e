import { sql } from "kysely";
import type { Entry, OrderReport, VerifiedSegment } from "../../../protocol/ledger.js";
import { chainHash } from "../../../protocol/ledger.js";
import type { Range, Ranges } from "../../../protocol/ranges.js";
import { bridge, includes, intersect, rangesOf } from "../../../protocol/ranges.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { type EpochName, holdingsOf } from "./epochs.js";
import { type EntryRow, type Pack, unpack } from "./packs.js";

export interface HashedRow extends EntryRow {
  /** The chain's hash up to the entry. */
  hash: string;
}

const pageRows = 500;

/**
 * The entries within a range, in order, whether they are loose or in packs. Read them through this file only.
 * Hashes cost time, so those of a pack are worked out only with `hashed`.
 */
async function* rowPages(
  db: Db,
  { spoke, epoch }: EpochName,
  [from, to]: Range,
  { kinds, hashed }: { kinds?: string[]; hashed?: boolean },
): AsyncGenerator<HashedRow[]> {
  const key = { spoke_id: spoke, epoch };
  let packs = recordTables(db)
    .selectFrom("entry_packs")
    .selectAll()
    .where((row) => row.and(key));
  let loose = recordTables(db)
    .selectFrom("entries")
    .select(["seq", "kind", "text", "hash"])
    .where((row) => row.and(key));
  if (kinds) loose = loose.where("kind", "in", kinds);
  packs = packs.orderBy("last").limit(1);
  const packFrom = (seq: number): Promise<Pack | undefined> => packs.where("last", ">=", seq).executeTakeFirst();
  while (from <= to) {
    const next = await packFrom(from);
    if (next && next.first <= from) {
      const isWanted = !kinds || kinds.some((kind) => next.kinds.includes(JSON.stringify(kind)));
      let hash = next.previous;
      const rows = (isWanted ? await unpack(db, next) : []).map((row) => {
        hash = hashed && row.seq <= to ? chainHash(hash, row.seq, row.text) : "";
        return { ...row, hash };
      });
      yield rows.filter(({ seq, kind }) => seq >= from && seq <= to && (kinds?.includes(kind) ?? true));
      from = next.last + 1;
      continue;
    }
    const end = Math.min(to, (next?.first ?? Number.POSITIVE_INFINITY) - 1);
    const page = await loose.where("seq", ">=", from).where("seq", "<=", end).orderBy("seq").limit(pageRows).execute();
    const reached = page[pageRows - 1]?.seq ?? end;
    // If some are not there, they may have been folded between the two statements.
    if (page.length <= reached - from && (await packFrom(from))?.first !== next?.first) continue;
    yield page;
    from = reached + 1;
  }
}

/** Entries as they were signed, with the chain's hash up to each. */
export async function entriesBetween(db: Db, name: EpochName, range: Range, kinds?: string[]): Promise<HashedRow[]> {
  const rows: HashedRow[] = [];
  for await (const page of rowPages(db, name, range, { kinds, hashed: true })) rows.push(...page);
  return rows;
}

export async function entryAt(db: Db, name: EpochName, seq: number): Promise<HashedRow | undefined> {
  const loose = await recordTables(db)
    .selectFrom("entries")
    .select(["seq", "kind", "text", "hash"])
    .where((row) => row.and({ spoke_id: name.spoke, epoch: name.epoch, seq }))
    .executeTakeFirst();
  return loose ?? (await entriesBetween(db, name, [seq, seq]))[0];
}

/** The entries of some kinds within `seqs`, in order. */
export async function* entryPages<Kind extends Entry["kind"]>(
  db: Db,
  name: EpochName,
  kinds: Kind[],
  seqs: Ranges,
): AsyncGenerator<{ seq: number; text: string; entry: Extract<Entry, { kind: Kind }> }[]> {
  // Near ranges are read together, so that a pack is not opened for each.
  for (const range of bridge(seqs, 32)) {
    for await (const page of rowPages(db, name, range, { kinds })) {
      const wanted = page.filter(({ seq }) => includes(seqs, seq));
      if (wanted.length > 0) yield wanted.map(({ seq, text }) => ({ seq, text, entry: JSON.parse(text) }));
    }
  }
}

/** The ranges of an epoch that the hub has within `range`, cut into pieces, newest first. */
export async function* piecesBackwards(db: Db, name: EpochName, range: Range): AsyncGenerator<Range> {
  for (const [first, last] of intersect((await holdingsOf(db, name)).entries, [range]).toReversed()) {
    for (let to = last; to >= first; to -= pageRows) yield [Math.max(first, to - pageRows + 1), to];
  }
}

/** Adds to each artifact or gap the text of the entry that declared it, if the hub has that. */
export async function withEntries<Row extends { spoke_id: string; epoch: string | null; seq: number | null }>(
  db: Db,
  rows: Row[],
): Promise<(Row & { entry: string | null })[]> {
  const chains = new Map<string, { name: EpochName; texts: Map<number, string | null> }>();
  for (const { spoke_id: spoke, epoch, seq } of rows) {
    if (!epoch || seq === null) continue;
    const chain = chains.get(epoch + spoke) ?? { name: { spoke, epoch }, texts: new Map() };
    chains.set(epoch + spoke, chain);
    chain.texts.set(seq, null);
  }
  for (const { name, texts } of chains.values()) {
    for (const range of bridge(rangesOf([...texts.keys()]), 32)) {
      for await (const page of rowPages(db, name, range, {})) for (const { seq, text } of page) texts.set(seq, text);
    }
  }
  return rows.map((row) => ({ ...row, entry: chains.get(row.epoch + row.spoke_id)?.texts.get(row.seq ?? 0) ?? null }));
}

/** What every spoke's ledger, or one's, says of its orders, oldest first. */
export async function deployReports(
  db: Db,
  only?: string,
): Promise<{ spoke_id: string; epoch: string; report: OrderReport }[]> {
  const all = recordTables(db)
    .selectFrom("entries")
    .select(["spoke_id", "epoch", "text"])
    .where("kind", "=", sql.lit("deploy"));
  const entries = only === undefined ? all : all.where("spoke_id", "=", only);
  return (await entries.orderBy("seq").execute()).map(({ text, ...row }) => ({ ...row, report: JSON.parse(text) }));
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
