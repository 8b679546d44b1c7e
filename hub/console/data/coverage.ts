import { type RawBuilder, sql } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { fold } from "../../../src/sql/quote.js";
import { listSpokes } from "../../identity/spokes.js";
import { countGaps, gapSpans } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import { entryAt } from "../../records/ledger/entries.js";
import { listEpochs } from "../../records/ledger/epochs.js";
import { artifactSlots, fileSpans } from "../../tables/catalog/contents.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { listTables, tableName } from "../../tables/catalog/tables.js";
import { type Axis, axisOf, type Extent, type RangeName } from "./time-axis.js";

/** Counts of artifacts. */
export type Counts = Record<"held" | "missing" | "conflict" | "lost", number>;
export interface Slot extends Counts {
  /** The hub has not seen the spoke's ledger for this time. */
  unheard: boolean;
}

export interface CoverageRow extends Omit<Counts, "held"> {
  spoke: string;
  unseen: number;
  /** False for the hub itself, and for a spoke that was removed. They have nothing more to tell. */
  registered: boolean;
  heard_through: number | null;
  slots: Slot[];
}

export interface CoverageMap {
  tables: string[];
  /** Unset while the hub knows of no table. */
  table?: string;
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

/** The spokes that have a part in the table, or may have, with the worst first and their slots still empty. */
async function rowsOf(db: CatalogDb, table: Table, scope: Scope): Promise<{ rows: CoverageRow[]; spans: Extent[] }> {
  const held = await fileSpans(db, table.id);
  const gaps = await gapSpans(db, table.name);
  const unseen = await absentEntries(db);
  const spokes = await listSpokes(db);
  const heard = new Map(spokes.map(({ id, heard_through }) => [id, heard_through]));
  const strangers = spokes.filter((spoke) => spoke.enabled && spoke.heard_through === null).map(({ id }) => id);
  const spans = [...held, ...gaps].filter(({ spoke_id }) => allowsSpoke(scope, spoke_id));
  const rows = new Map<string, CoverageRow>();
  for (const spoke of [...spans.map(({ spoke_id }) => spoke_id), ...unseen.keys(), ...strangers]) {
    const contact = { registered: heard.has(spoke), heard_through: heard.get(spoke) ?? null };
    const counts = { missing: 0, conflict: 0, lost: 0, unseen: unseen.get(spoke)?.unseen ?? 0 };
    if (allowsSpoke(scope, spoke)) rows.set(spoke, { spoke, ...counts, ...contact, slots: [] });
  }
  for (const { spoke_id, state, paths } of gaps) Object.assign(rows.get(spoke_id) ?? {}, { [state]: paths });
  return { rows: [...rows.values()], spans };
}

function worstFirst(rows: CoverageRow[], lateBefore: number): CoverageRow[] {
  const gaps = (row: CoverageRow): number => row.missing + row.conflict + row.unseen;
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

async function fill(db: CatalogDb, table: Table, axis: Axis, row: CoverageRow): Promise<void> {
  const { from, step, slots } = axis;
  const to = from + step * slots;
  const holes = row.unseen > 0 ? await holesOf(db, row.spoke) : [];
  row.slots = Array.from({ length: slots }, (_, at) => {
    const start = from + at * step;
    const isUntold = row.registered && start > (row.heard_through ?? -Infinity);
    const unheard = isUntold || holes.some(([a, b]) => a < start + step && b >= start);
    return { held: 0, missing: 0, conflict: 0, lost: 0, unheard };
  });

  const within = { spoke: row.spoke, slotOf: (time: RawBuilder<unknown>) => slotOf(time, axis) };
  const held = await artifactSlots(db, table.id, { ...within, from, to });
  for (const { a, b, count } of held) for (const slot of row.slots.slice(Math.max(0, a), b + 1)) slot.held += count;
  const gaps = await gapSpans(db, table.name, within);
  for (const { state, slot, paths } of gaps) Object.assign(row.slots[slot] ?? {}, { [state]: paths });
}

/** What each spoke has in a table, and lacks, over time. Use it on a current catalog. */
export async function coverageMap(
  db: CatalogDb,
  request: CoverageRequest,
  scope: Scope,
  now: number,
): Promise<CoverageMap> {
  const known = await tablesIn(db, scope);
  const table = known.find(({ name }) => request.table === undefined || fold(name) === fold(request.table));
  if (!table && request.table !== undefined) {
    const message = `There is no table ${request.table} that this token may read.`;
    throw new Fault("not_found", "unknown_table", message, "Leave out `table` to list them.");
  }
  const { rows, spans } = table ? await rowsOf(db, table, scope) : { rows: [], spans: [] };
  const times = spans.flatMap(({ earliest, latest }) => [earliest, latest]).sort((a, b) => a - b);
  const axis = axisOf({ earliest: times[0] ?? now, latest: times.at(-1) ?? now }, now, request.range);
  const found = rows.filter(({ spoke }) => spoke.toLowerCase().includes(request.q.trim().toLowerCase()));
  const spokes = worstFirst(found, now - 2 * axis.step).slice(request.offset, request.offset + request.limit);
  for (const row of spokes) {
    await fill(db, table as Table, axis, row);
    // SQLite answers without yielding, and deliveries must not wait for a whole map.
    await new Promise(setImmediate);
  }
  return { tables: known.map(({ name }) => name), table: table?.name, axis, total: found.length, spokes };
}
