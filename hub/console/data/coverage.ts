import { type RawBuilder, sql } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { type Gap, type GapKind, gapKinds } from "../../../src/sql/answer/completeness.js";
import { describe } from "../../../src/sql/answer/describe.js";
import { allTime, type Filter } from "../../../src/sql/files/filter.js";
import { fold } from "../../../src/sql/quote.js";
import { listSpokes } from "../../identity/spokes.js";
import { findingsOf } from "../../query/completeness/assess.js";
import type { Findings, TableRead } from "../../query/completeness/shape.js";
import { countGaps, untimedGaps } from "../../records/gaps.js";
import { entryAt } from "../../records/ledger/entries.js";
import { listEpochs } from "../../records/ledger/epochs.js";
import { artifactSlots, fileSpans } from "../../tables/catalog/contents.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { listTables, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { type Axis, axisOf, type RangeName } from "./time-axis.js";

/** How many gaps of each kind. For most kinds, that is a count of artifacts. */
export type Counts = Record<GapKind, number>;
export interface Slot extends Counts {
  held: number;
  /** The hub has not seen the spoke's ledger for this time. */
  unheard: boolean;
}

export interface CoverageRow extends Counts {
  spoke: string;
  /** Some of its gaps have no known range, and so count against every time. */
  any_time: boolean;
  /** The table that its missing artifacts belong to, if this one is derived from that. */
  via?: string;
  /** False for the hub itself, and for a spoke that was removed. They have nothing more to tell. */
  registered: boolean;
  heard_through: number | null;
  slots: Slot[];
}

export interface CoverageMap {
  tables: string[];
  /** Unset while the hub knows of no table. */
  table?: string;
  /** What a query of the whole table would say. */
  complete: boolean;
  notices: string[];
  axis: Axis;
  total: number;
  spokes: CoverageRow[];
}

export interface CoverageRequest {
  table?: string;
  range?: RangeName;
  /** A part of a spoke's ID. */
  q: string;
  offset: number;
  limit: number;
}

/** A table that is only declared has no ID yet. */
type Table = { name: string; id: number };

const holesShown = 100;
const byName = new Intl.Collator("en", { numeric: true });
/** With literals, the division is of whole numbers. Any time before the axis is in slot -1. */
const slotOf = (time: RawBuilder<unknown>, { from, step }: Axis): RawBuilder<number> =>
  sql`case when ${time} < ${sql.lit(from)} then -1 else (${time} - (${sql.lit(from)})) / ${sql.lit(step)} end`;

async function tablesIn(db: CatalogDb, scope: Scope): Promise<Table[]> {
  const all = [
    ...(await countGaps(db))
      .filter(({ spoke_id }) => allowsSpoke(scope, spoke_id))
      .map(({ table, path }) => ({ name: table, database: path.split("/")[0] ?? "", id: -1 })),
    ...(await listTables(db)).map((table) => ({ ...table, name: tableName(table) })),
  ].filter(({ database }) => allowsDatabase(scope, database));
  return [...new Map(all.map((table) => [fold(table.name), table])).values()].sort((a, b) =>
    byName.compare(a.name, b.name),
  );
}

const noCounts = (): Counts => Object.fromEntries(gapKinds.map((kind) => [kind, 0])) as Counts;

/** Asks what a query of the table with this filter would be told. */
type Ask = (filter: Filter) => Promise<Findings>;

/** Only a gap that counts against every time touches this. */
const endOfTime: Filter = { from: allTime.max_time - 1, to: allTime.max_time - 1 };
const isUnbounded = ({ from, until }: Gap): boolean => from === undefined && until === undefined;

/** The spokes that have a part in the table, or may have, with their slots still empty. */
async function rowsOf({ db, node }: Engine, found: Findings, holders: string[], scope: Scope): Promise<CoverageRow[]> {
  const sources = found.sources.map(({ table }) => table);
  const spokes = await listSpokes(db, node.system.clock.now(), sources);
  const heard = new Map(spokes.map(({ id, heard_through }) => [id, heard_through]));
  const strangers = spokes.filter((spoke) => spoke.enabled && spoke.heard_through === null).map(({ id }) => id);
  const rows = new Map<string, CoverageRow>();
  for (const spoke of [...holders, ...found.gaps.map(({ spoke }) => spoke), ...strangers]) {
    const contact = { registered: heard.has(spoke), heard_through: heard.get(spoke) ?? null };
    if (allowsSpoke(scope, spoke)) rows.set(spoke, { spoke, ...noCounts(), any_time: false, ...contact, slots: [] });
  }
  for (const gap of found.gaps) {
    const row = rows.get(gap.spoke);
    if (!row) continue;
    row[gap.kind] += gap.count;
    row.any_time ||= isUnbounded(gap);
    row.via ??= gap.via;
  }
  return [...rows.values()];
}

function worstFirst(rows: CoverageRow[], lateBefore: number): CoverageRow[] {
  const gaps = (row: CoverageRow): number => gapKinds.reduce((sum, kind) => sum + row[kind], 0);
  const lateness = ({ heard_through: at }: CoverageRow): number => (at === null ? -1 : at < lateBefore ? 1 : 0);
  return rows.toSorted(
    (a, b) => b.lost - a.lost || gaps(b) - gaps(a) || lateness(b) - lateness(a) || byName.compare(a.spoke, b.spoke),
  );
}

/** The times between the entries on either side of each hole in a spoke's ledger. */
async function holesOf(db: CatalogDb, spoke: string): Promise<[number, number][]> {
  const holes: [number, number][] = [];
  for (const epoch of await listEpochs(db, { spoke })) {
    if (epoch.superseded) continue;
    const timeOf = async (seq: number): Promise<number | undefined> => {
      const entry = await entryAt(db, epoch, seq);
      return entry && JSON.parse(entry.text).at;
    };
    for (const [first, last] of epoch.holes.slice(-holesShown)) {
      holes.push([(await timeOf(first - 1)) ?? -Infinity, (await timeOf(last + 1)) ?? Infinity]);
    }
  }
  return holes;
}

/** Fills in all but the gaps that have a range of time. */
async function fill(db: CatalogDb, table: Table, axis: Axis, row: CoverageRow): Promise<void> {
  const { from, step, slots } = axis;
  const to = from + step * slots;
  const holes = row.unseen > 0 ? await holesOf(db, row.spoke) : [];
  row.slots = Array.from({ length: slots }, (_, at) => {
    const start = from + at * step;
    const isUntold = row.registered && start > (row.heard_through ?? -Infinity);
    const unheard = isUntold || holes.some(([a, b]) => a < start + step && b >= start);
    return { held: 0, ...noCounts(), unheard };
  });

  const within = { spoke: row.spoke, slotOf: (time: RawBuilder<unknown>) => slotOf(time, axis) };
  const held = await artifactSlots(db, table.id, { ...within, from, to });
  for (const { a, b, count } of held) for (const slot of row.slots.slice(Math.max(0, a), b + 1)) slot.held += count;
  const gaps = row.any_time ? await untimedGaps(db, table.name, within) : [];
  for (const { state, slot, paths } of gaps) Object.assign(row.slots[slot] ?? {}, { [state]: paths });
}

/** Marks each slot with what a query of that slot would lack, apart from what every query lacks. */
async function markGaps(ask: Ask, timed: Gap[], { from, step, slots }: Axis, rows: CoverageRow[]): Promise<void> {
  const bySpoke = new Map(rows.map((row) => [row.spoke, row]));
  const shown = timed.filter(({ table, spoke }) => table !== null && bySpoke.has(spoke));
  if (shown.length === 0) return;
  const base = { spokes: [...new Set(shown.map(({ spoke }) => spoke))], onlyTimed: true };
  const always = (await ask({ ...base, ...endOfTime })).gaps;
  for (let at = 0; at < slots; at++) {
    const [start, end] = [from + at * step, from + (at + 1) * step - 1];
    if (!shown.some((gap) => (gap.from ?? start) <= end && (gap.until ?? end) >= start)) continue;
    const added = new Map<string, number>();
    const { gaps } = await ask({ ...base, from: start, to: end });
    for (const [list, sign] of [
      [always, -1],
      [gaps, 1],
    ] as const) {
      for (const { spoke, kind, count } of list)
        added.set(`${spoke} ${kind}`, (added.get(`${spoke} ${kind}`) ?? 0) + sign * count);
    }
    for (const { spoke, slots } of rows) {
      for (const kind of gapKinds) (slots[at] as Slot)[kind] += Math.max(0, added.get(`${spoke} ${kind}`) ?? 0);
    }
    await new Promise(setImmediate);
  }
}

/** What each spoke has in a table, and lacks, over the time of its rows. Use it on a current catalog. */
export async function coverageMap(engine: Engine, request: CoverageRequest, scope: Scope): Promise<CoverageMap> {
  const { db, node } = engine;
  const now = node.system.clock.now();
  const known = await tablesIn(db, scope);
  const table = known.find(({ name }) => request.table === undefined || fold(name) === fold(request.table));
  if (!table && request.table !== undefined) {
    const message = `There is no table ${request.table} that this token may read.`;
    throw new Fault("not_found", "unknown_table", message, "Leave out `table` to list them.");
  }
  const tables = known.map(({ name }) => name);
  if (!table) {
    const axis = axisOf({ earliest: now, latest: now }, now, request.range);
    return { tables, complete: true, notices: [], axis, total: 0, spokes: [] };
  }
  const readOf = (filter: Filter): TableRead[] => [
    { table: table.name, filters: [{ spokes: scope.spokes, ...filter }], warnings: [] },
  ];
  const ask: Ask = (filter) => findingsOf(engine, readOf(filter), scope);
  const [whole, timed] = [await ask({}), (await ask({ onlyTimed: true })).gaps];
  const spans = [...(await fileSpans(db, table.id)), ...(await untimedGaps(db, table.name))].filter(({ spoke_id }) =>
    allowsSpoke(scope, spoke_id),
  );
  const times = [
    ...spans.flatMap(({ earliest, latest }) => [earliest, latest]),
    ...timed.flatMap(({ from, until }) => [from ?? [], until ?? []].flat()),
  ].sort((a, b) => a - b);
  const axis = axisOf({ earliest: times[0] ?? now, latest: times.at(-1) ?? now }, now, request.range);
  const rows = await rowsOf(
    engine,
    whole,
    spans.map(({ spoke_id }) => spoke_id),
    scope,
  );
  const found = rows.filter(({ spoke }) => spoke.toLowerCase().includes(request.q.trim().toLowerCase()));
  const spokes = worstFirst(found, now - 2 * axis.step).slice(request.offset, request.offset + request.limit);
  for (const row of spokes) {
    await fill(db, table, axis, row);
    // SQLite answers without yielding, and deliveries must not wait for a whole map.
    await new Promise(setImmediate);
  }
  await markGaps(ask, timed, axis, spokes);
  const { complete, notices } = describe(whole, readOf({}), now);
  return { tables, table: table.name, complete, notices, axis, total: found.length, spokes };
}
