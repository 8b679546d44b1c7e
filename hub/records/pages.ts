import { setImmediate } from "node:timers/promises";
import { type RawBuilder, sql } from "kysely";
import type { Entry } from "../../protocol/ledger.js";
import { allTime } from "../../src/sql/files/filter.js";
import { fold } from "../../src/sql/quote.js";
import { Copies } from "./copies.js";
import type { Db } from "./db.js";
import type { Gap } from "./gaps.js";
import { isOfTable } from "./gaps.js";
import { entriesBetween, type HashedRow, piecesBackwards } from "./ledger/entries.js";
import { recordTables } from "./schema.js";

export interface LedgerRow {
  seq: number;
  hash: string;
  /** A newer spoke's may be of a kind that this version does not know. */
  entry: Entry;
  /** For an artifact, what the hub has of it. `superseded` is a copy that lost a settled conflict. */
  state?: Gap["state"] | "held" | "superseded";
}

export interface LedgerPage {
  /** The current one first. */
  epochs: { epoch: string; head: number; current: boolean }[];
  epoch?: string;
  entries: LedgerRow[];
}

export interface LedgerRequest {
  epoch?: string;
  kind?: string;
  before?: number;
  limit: number;
}

/** The current ones first, and then those that ended last. */
export async function epochsOf(db: Db, spoke: string): Promise<LedgerPage["epochs"]> {
  const known = await recordTables(db)
    .selectFrom("epochs")
    .select(["epoch", "head_seq", "superseded", "abandoned"])
    .where("spoke_id", "=", spoke)
    .orderBy(sql`case when abandoned + superseded = 0 then 0 else 1 end`)
    .orderBy("grew_at", "desc")
    .orderBy("head_seq", "desc")
    .orderBy("epoch")
    .execute();
  return known.map((row) => ({ epoch: row.epoch, head: row.head_seq, current: !row.superseded && !row.abandoned }));
}

/** The hub's copy of one epoch of a spoke's ledger, newest first. */
export async function ledgerPage(db: Db, spoke: string, request: LedgerRequest): Promise<LedgerPage> {
  const epochs = await epochsOf(db, spoke);
  const { epoch = epochs[0]?.epoch, kind, before = Number.MAX_SAFE_INTEGER, limit } = request;
  const name = { spoke, epoch: epoch ?? "" };
  const rows: HashedRow[] = [];
  for await (const piece of piecesBackwards(db, name, [1, before - 1])) {
    const found = await entriesBetween(db, name, piece, kind === undefined ? undefined : [kind]);
    if (rows.push(...found.reverse()) >= limit) break;
    await setImmediate();
  }
  rows.splice(limit);
  const gaps = await recordTables(db)
    .selectFrom("gaps")
    .select(["seq", "state"])
    .where((row) => row.and({ spoke_id: spoke, epoch: name.epoch }))
    .where(
      "seq",
      "in",
      rows.map(({ seq }) => seq),
    )
    .execute();
  const states = new Map(gaps.map(({ seq, state }) => [seq, state]));
  const entries: LedgerRow[] = rows.map(({ seq, hash, text }) => ({ seq, hash, entry: JSON.parse(text) }));
  const paths = entries.flatMap(({ entry }) => (entry.kind === "artifact" ? entry.path : []));
  const copies = await Copies.of(db, spoke, paths);
  for (const row of entries) {
    if (row.entry.kind === "artifact") row.state = states.get(row.seq) ?? copies.stateOf(row.entry) ?? "held";
  }
  return { epochs, epoch, entries };
}

export interface GapPage {
  total: number;
  gaps: Pick<Gap, "path" | "sha256" | "size" | "state" | "reason" | "at">[];
}

export interface GapRequest {
  table?: string;
  from?: number;
  to?: number;
  offset: number;
  limit: number;
}

/** What a spoke has declared and no table has, newest first. A fork declares an artifact again; it is listed once. */
export async function gapPage(db: Db, spoke: string, { table, from, to, offset, limit }: GapRequest): Promise<GapPage> {
  // Where its rows' times are not known, it goes by the hour in its path, or by when it was declared.
  const timeOf = (end: keyof typeof allTime): RawBuilder<number> =>
    sql`coalesce(nullif(${sql.ref(end)}, ${sql.lit(allTime[end])}), ${sql.ref("at")})`;
  let gaps = recordTables(db)
    .selectFrom("gaps")
    .select(["path", "sha256", "size"])
    .select(({ fn }) => [
      fn.min("state").as("state"),
      fn.min("reason").as("reason"),
      fn.min(timeOf("min_time")).as("at"),
    ])
    .where("spoke_id", "=", spoke)
    .groupBy(["path", "sha256", "size"]);
  if (table !== undefined) gaps = gaps.where(isOfTable(table));
  if (from !== undefined) gaps = gaps.where(timeOf("max_time"), ">=", from);
  if (to !== undefined) gaps = gaps.where(timeOf("min_time"), "<", to);
  const all = recordTables(db).selectFrom(gaps.as("distinct_gaps"));
  const { total } = await all.select(({ fn }) => fn.countAll<number>().as("total")).executeTakeFirstOrThrow();
  return {
    total,
    gaps: await all.selectAll().orderBy("at", "desc").orderBy("path").limit(limit).offset(offset).execute(),
  };
}

export interface SourceGapPage {
  total: number;
  /** `from` is null where it is not known when the loss began. */
  gaps: { source: string; from: number | null; until: number; rows: number | null; reason: string }[];
}

/** The stretches in which a spoke's sources lost rows, newest first. One that bears on several tables is listed once. */
export async function sourceGapPage(db: Db, spoke: string, request: GapRequest): Promise<SourceGapPage> {
  const { table, from = allTime.min_time, to = allTime.max_time, offset, limit } = request;
  const gaps = recordTables(db)
    .selectFrom("source_gaps")
    .select(["source", "max_time as until"])
    .select(({ fn }) => [
      sql<number | null>`nullif(min_time, ${sql.lit(allTime.min_time)})`.as("from"),
      fn.max("rows").as("rows"),
      fn.min("reason").as("reason"),
    ])
    .where((row) => row.and({ spoke_id: spoke, certain: 1 }))
    .where("max_time", ">=", from)
    .where("min_time", "<", to)
    .$if(table !== undefined, (some) => some.where("table_key", "in", ["", fold(table ?? "")]))
    .groupBy(["source", "min_time", "max_time"]);
  const all = recordTables(db).selectFrom(gaps.as("losses"));
  const { total } = await all.select(({ fn }) => fn.countAll<number>().as("total")).executeTakeFirstOrThrow();
  const page = all.selectAll().orderBy("until", "desc").orderBy("source").limit(limit).offset(offset);
  return { total, gaps: await page.execute() };
}
