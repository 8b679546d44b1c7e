import type { RawBuilder } from "kysely";
import { sql } from "kysely";
import type { ArtifactEntry } from "../../protocol/ledger.js";
import type { Range } from "../../protocol/ranges.js";
import type { Receipt } from "../../protocol/receipt.js";
import { mostConflicts } from "../../protocol/receipt.js";
import { allTime, type Filter } from "../../src/sql/files/filter.js";
import type { Db } from "./db.js";
import { withEntries } from "./ledger/entries.js";
import type { EpochName } from "./ledger/epochs.js";
import type { RecordTables } from "./schema.js";
import { recordTables } from "./schema.js";
import { contestedIds } from "./views.js";

export type Gap = RecordTables["gaps"];

/** Matches the index on gaps by table. */
export const isOfTable = (table: string): RawBuilder<boolean> => sql`lower(table_name) = lower(${table})`;

const longGapMs = 3_600_000;

/** What an artifact's entry says of its rows. */
export function extentOf({
  rows,
  time,
}: Pick<ArtifactEntry, "rows" | "time">): Pick<Gap, "min_time" | "max_time" | "is_long" | "rows"> {
  const { min = allTime.min_time, max = allTime.max_time } = time ?? {};
  return { min_time: min, max_time: max, is_long: max - min > longGapMs ? 1 : 0, rows: rows ?? null };
}

/** The artifacts of one spoke, in one state, that a table lacks. */
export interface GapTotal
  extends Pick<Gap, "spoke_id" | "state" | "path" | "reason" | "min_time" | "max_time" | "rows"> {
  count: number;
  bytes: number;
  /** The length of their ranges together. */
  covered_ms: number;
}

/** Selects a table's gaps that may have a row which passes a filter. Both halves are ranges of `gaps_by_time`. */
function touching(
  table: string,
  { spokes, from = allTime.min_time, to = allTime.max_time, onlyTimed }: Filter,
): RawBuilder<unknown> {
  const half = (isLong: number, end: number): unknown => sql`
    select spoke_id, seq, path, sha256, state, reason, size, rows, min_time, max_time from gaps
    where ${isOfTable(table)} and is_long = ${sql.lit(isLong)} and max_time between ${from} and ${end} and min_time <= ${to}
    ${spokes ? sql`and spoke_id || '' in (${sql.join(["", ...spokes])})` : sql``}`;
  return sql`${half(0, to + longGapMs)} union all ${half(1, allTime.max_time - (onlyTimed ? 1 : 0))}`;
}

/** A statement takes only so many parts. Past that, one filter that passes all that any of them does stands in. */
export function few(filters: Filter[]): Filter[] {
  const distinct = [...new Map(filters.map((filter) => [JSON.stringify(filter), filter])).values()];
  if (distinct.length <= 100) return distinct;
  const from = Math.min(...distinct.map((one) => one.from ?? allTime.min_time));
  const to = Math.max(...distinct.map((one) => one.to ?? allTime.max_time));
  const isLimited = distinct.every(({ spokes }) => spokes);
  return [{ from, to, spokes: isLimited ? [...new Set(distinct.flatMap(({ spokes }) => spokes ?? []))] : undefined }];
}

const touchingAny = (table: string, filters: Filter[]): RawBuilder<unknown> =>
  sql.join(
    few(filters).map((filter) => touching(table, filter)),
    sql` union all `,
  );

/** What a table lacks of the rows that pass any of the filters. An artifact that several epochs declare counts once. */
export async function gapTotals(db: Db, table: string, filters: Filter[]): Promise<GapTotal[]> {
  if (filters.length === 0) return [];
  const { rows } = await sql<GapTotal>`
    select spoke_id, state, count(*) as count, min(path) as path, min(reason) as reason, sum(size) as bytes,
      case when count(rows) = count(*) then sum(rows) end as rows, min(min_time) as min_time, max(max_time) as max_time,
      sum(cast(max_time - min_time as double precision)) as covered_ms
    from (
      select spoke_id, path, state, min(reason) as reason, min(size) as size, max(rows) as rows,
        max(min_time) as min_time, min(max_time) as max_time
      from (${touchingAny(table, filters)}) as found group by spoke_id, path, sha256, state
    ) as once group by spoke_id, state order by spoke_id, state`.execute(recordTables(db));
  return rows;
}

export type GapSpan = Pick<Gap, "spoke_id" | "state" | "min_time" | "max_time">;

/**
 * The times of a table's gaps that may have a row which passes a filter, by spoke, state and start. Those that start
 * in the same `step` of time are given as one, and those whose times are not known are left out.
 */
export async function gapSpans(db: Db, table: string, filters: Filter[], step: number): Promise<GapSpan[]> {
  if (filters.length === 0) return [];
  const { rows } = await sql<GapSpan>`
    select spoke_id, state, min(min_time) as min_time, max(max_time) as max_time
    from (${touchingAny(table, filters)}) as found where min_time > ${allTime.min_time}
    group by spoke_id, state, found.min_time / ${sql.lit(Math.ceil(step))} order by 1, 2, 3`.execute(recordTables(db));
  return rows;
}

/** The artifacts of one spoke that the hub waits for. `first` and `last` are the numbers of their entries. */
export interface Awaited {
  spoke: string;
  artifacts: number;
  bytes: number;
  /** How many of them have no known range of time. */
  untimed: number;
  first: number;
  last: number;
}

/** By spoke, the artifacts of a table that are missing and may have a row which passes the filter. */
export async function awaitedIn(db: Db, table: string, filter: Filter): Promise<Awaited[]> {
  const { rows } = await sql<Awaited>`
    select spoke_id as spoke, count(*) as artifacts, sum(size) as bytes, min(low) as "first", max(high) as "last",
      count(case when min_time = ${allTime.min_time} then 1 end) as untimed
    from (
      select spoke_id, min(size) as size, max(min_time) as min_time, min(seq) as low, max(seq) as high
      from (${touching(table, filter)}) as found where state = 'missing' group by spoke_id, path, sha256
    ) as once group by spoke_id order by spoke_id`.execute(recordTables(db));
  return rows;
}

/** The paths of those whose entries are in a range. */
export async function awaitedPaths(
  db: Db,
  table: string,
  filter: Filter,
  [first, last]: Range,
  limit = Number.MAX_SAFE_INTEGER,
): Promise<string[]> {
  const { rows } = await sql<{ path: string }>`select path from (${touching(table, filter)}) as found
    where state = 'missing' and seq between ${first} and ${last} limit ${limit}`.execute(recordTables(db));
  return [...new Set(rows.map(({ path }) => path))];
}

/** A relay's parcel that may hold ledger entries which no other parcel has. It matches the index `gaps_in_parcels`. */
export const isLedgerParcel = sql<boolean>`path like 'relay/%.parcel' and path not like '%.bytes.parcel'`;

/** Such parcels that relays have declared, and the hub lacks. */
export function lackingParcels(db: Db): Promise<Pick<Gap, "spoke_id" | "path" | "state">[]> {
  return recordTables(db).selectFrom("gaps").select(["spoke_id", "path", "state"]).where(isLedgerParcel).execute();
}

export interface GapCount extends Pick<Gap, "spoke_id" | "state"> {
  table: string;
  /** An artifact that several epochs declare counts once. */
  count: number;
  /** The first of their paths. */
  path: string;
}

/** The gaps in one table or in all, by table, spoke and state. */
export function countGaps(db: Db, table?: string): Promise<GapCount[]> {
  const counts = recordTables(db)
    .selectFrom("gaps")
    .select(["spoke_id", "state", sql<string>`min(table_name)`.as("table"), sql<string>`min(path)`.as("path")])
    .select(sql<number>`count(distinct path || sha256)`.as("count"));
  const query =
    table === undefined
      ? counts.where("table_name", "is not", null).groupBy(sql`lower(table_name)`)
      : counts.where(isOfTable(table));
  return query.groupBy(["spoke_id", "state"]).execute();
}

export interface UntimedGaps extends Pick<Gap, "spoke_id" | "state"> {
  slot: number;
  paths: number;
  earliest: number;
  latest: number;
}

/**
 * Where to show a table's gaps that have no range of time, by spoke and state. With `within`, those of one spoke, in
 * numbered slots of time.
 */
export function untimedGaps(
  db: Db,
  table: string,
  within?: { spoke: string; slotOf(time: RawBuilder<unknown>): RawBuilder<number> },
): Promise<UntimedGaps[]> {
  const spans = recordTables(db)
    .selectFrom("gaps")
    .select(["spoke_id", "state", (within?.slotOf(sql.ref("at")) ?? sql.lit<number>(0)).as("slot")])
    .select(({ fn }) => [
      fn.count<number>("path").distinct().as("paths"),
      fn.min("at").as("earliest"),
      fn.max("at").as("latest"),
    ])
    .where(isOfTable(table))
    .where("min_time", "=", allTime.min_time)
    .groupBy(["spoke_id", "state"]);
  return (within ? spans.where("spoke_id", "=", within.spoke).groupBy("slot") : spans).execute();
}

/** Every gap in these states, by spoke and path, with the text of its entry. A fork repeats a gap. */
export async function* gapPages(
  db: Db,
  states: Gap["state"][],
  only: { spokes?: string[]; paths?: string[] } = {},
): AsyncGenerator<(Gap & { entry: string | null })[]> {
  const gaps = recordTables(db)
    .selectFrom("gaps")
    .selectAll()
    .where("state", "in", states)
    .$if(!!only.spokes, (some) => some.where("spoke_id", "in", only.spokes ?? []))
    .$if(!!only.paths, (some) => some.where("path", "in", only.paths ?? []))
    .orderBy(sql`gaps.spoke_id, path, sha256`)
    .limit(2000);
  for (let after = ["", "", ""]; ; ) {
    const page = await gaps.where(sql<boolean>`(gaps.spoke_id, path, sha256) > (${sql.join(after)})`).execute();
    const last = page.at(-1);
    if (!last) return;
    yield await withEntries(db, page);
    after = [last.spoke_id, last.path, last.sha256];
  }
}

/** The first paths that the hub waits for: `path` itself or, as a folder, those below it. */
export async function missingPaths(
  db: Db,
  spoke: string,
  { path, isFolder }: { path: string; isFolder: boolean },
  limit: number,
): Promise<string[]> {
  const missing = recordTables(db)
    .selectFrom("gaps")
    .select("path")
    .distinct()
    .where("spoke_id", "=", spoke)
    .where("state", "=", "missing");
  const matches = isFolder ? sql<boolean>`substr(path, 1, length(${path})) = ${path}` : sql<boolean>`path = ${path}`;
  return (await missing.where(matches).orderBy("path").limit(limit).execute()).map((row) => row.path);
}

/** For each spoke, the first entry whose artifact the hub waits for. */
export function firstMissing(db: Db): Promise<{ spoke_id: string; seq: number }[]> {
  const first = recordTables(db)
    .selectFrom("gaps")
    .select(({ fn }) => ["spoke_id", fn.min("seq").as("seq")]);
  return first.where("state", "=", "missing").groupBy("spoke_id").execute();
}

/** The entries within a range whose artifacts are in conflict, with the hash of the copy that has the path. */
export function conflictingEntries(db: Db, name: EpochName, [from, to]: Range): Promise<Receipt["conflicts"]> {
  return recordTables(db)
    .selectFrom("gaps")
    .innerJoin("artifacts", (join) =>
      join.onRef("artifacts.spoke_id", "=", "gaps.spoke_id").onRef("artifacts.path", "=", "gaps.path"),
    )
    .select(["gaps.seq", "artifacts.sha256 as their_sha256"])
    .where("gaps.spoke_id", "=", name.spoke)
    .where("gaps.epoch", "=", name.epoch)
    .where((row) => row.between("gaps.seq", from, to))
    .where("gaps.state", "=", "conflict")
    .where("artifacts.id", "in", contestedIds)
    .where(sql<string>`artifacts.state || ''`, "=", "held")
    .limit(mostConflicts)
    .execute();
}
