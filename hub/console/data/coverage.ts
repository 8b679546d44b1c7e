import { type RawBuilder, sql } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import { subtract } from "../../../protocol/ranges.js";
import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { fold } from "../../../src/sql/quote.js";
import { allTime } from "../../../src/sql/wanted.js";
import { absentEntries } from "../../records/ledger/absent.js";
import { parseHoldings } from "../../records/ledger/epochs.js";
import type { HubDb } from "../../records/schema.js";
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
// The catalog rounds a span outwards by a millisecond. Rows with no time count where their file arrived.
const startOf = (of: string, otherwise: string): RawBuilder<number> =>
  sql`coalesce(nullif(${sql.ref(`${of}.min_time`)}, ${sql.lit(allTime.min_time)}) + 1, ${sql.ref(otherwise)})`;
const endOf = (of: string, otherwise: string): RawBuilder<number> =>
  sql`coalesce(nullif(${sql.ref(`${of}.max_time`)}, ${sql.lit(allTime.max_time)}) - 1, ${sql.ref(otherwise)})`;
const isOf = ({ name }: Table): RawBuilder<boolean> => sql`lower(table_name) = lower(${name})`;

/** With literals, the division is of whole numbers. Any time before the axis is in slot -1. */
const slotOf = (time: RawBuilder<unknown>, { from, step }: Axis): RawBuilder<number> =>
  sql`case when ${time} < ${sql.lit(from)} then -1 else (${time} - (${sql.lit(from)})) / ${sql.lit(step)} end`;

async function tablesIn(db: CatalogDb, scope: Scope): Promise<Table[]> {
  const declared = await db
    .selectFrom("gaps")
    .select(({ fn }) => ["table_name", "spoke_id", fn.min("path").as("path")])
    .where("table_name", "is not", null)
    .groupBy(["table_name", "spoke_id"])
    .execute();
  const all = [
    ...declared
      .filter(({ spoke_id }) => allowsSpoke(scope, spoke_id))
      .map(({ table_name, path }) => ({ name: table_name ?? "", database: path.split("/")[0] ?? "", id: -1 })),
    ...(await listTables(db)).map((table) => ({ ...table, name: tableName(table) })),
  ].filter(({ database }) => allowsDatabase(scope, database));
  return [...new Map(all.map((table) => [fold(table.name), table])).values()].sort((a, b) =>
    byName.compare(a.name, b.name),
  );
}

/** The spokes that have a part in the table, or may have, with the worst first and their slots still empty. */
async function rowsOf(db: CatalogDb, table: Table, scope: Scope): Promise<{ rows: CoverageRow[]; spans: Extent[] }> {
  const held = await db
    .selectFrom("catalog_files as file")
    .select(({ fn }) => [
      "spoke_id",
      fn.min(startOf("file", "added_at")).as("earliest"),
      fn.max(endOf("file", "added_at")).as("latest"),
    ])
    .where("table_id", "=", table.id)
    .groupBy("spoke_id")
    .execute();
  const gaps = await db
    .selectFrom("gaps")
    .select(({ fn }) => ["spoke_id", "state", fn.count<number>("path").distinct().as("count")])
    .select(({ fn }) => [fn.min("at").as("earliest"), fn.max("at").as("latest")])
    .where(isOf(table))
    .groupBy(["spoke_id", "state"])
    .execute();
  const unseen = await absentEntries(db as unknown as HubDb);
  const spokes = await db.selectFrom("spokes").select(["id", "heard_through", "enabled"]).execute();
  const heard = new Map(spokes.map(({ id, heard_through }) => [id, heard_through]));
  const strangers = spokes.filter((spoke) => spoke.enabled && spoke.heard_through === null).map(({ id }) => id);
  const spans = [...held, ...gaps].filter(({ spoke_id }) => allowsSpoke(scope, spoke_id));
  const rows = new Map<string, CoverageRow>();
  for (const spoke of [...spans.map(({ spoke_id }) => spoke_id), ...unseen.keys(), ...strangers]) {
    const contact = { registered: heard.has(spoke), heard_through: heard.get(spoke) ?? null };
    const counts = { missing: 0, conflict: 0, lost: 0, unseen: unseen.get(spoke)?.unseen ?? 0 };
    if (allowsSpoke(scope, spoke)) rows.set(spoke, { spoke, ...counts, ...contact, slots: [] });
  }
  for (const { spoke_id, state, count } of gaps) Object.assign(rows.get(spoke_id) ?? {}, { [state]: count });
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
async function holesOf(db: CatalogDb, spoke_id: string): Promise<[number, number][]> {
  const holes: [number, number][] = [];
  const epochs = db.selectFrom("epochs").selectAll().where("spoke_id", "=", spoke_id).where("superseded", "=", 0);
  for (const row of await epochs.where("head_seq", ">", 0).execute()) {
    const timeOf = async (seq: number): Promise<number | undefined> => {
      const entries = db.selectFrom("entries").select("text");
      const entry = await entries.where((one) => one.and({ spoke_id, epoch: row.epoch, seq })).executeTakeFirst();
      return entry && JSON.parse(entry.text).at;
    };
    for (const [first, last] of subtract([[1, row.head_seq]], parseHoldings(row).entries).slice(-holesShown)) {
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
  const [start, end] = [startOf("part", "artifacts.received_at"), endOf("part", "artifacts.received_at")];
  const held = await db
    .selectFrom("catalog_files as file")
    .innerJoin("catalog_artifacts as part", "part.file_id", "file.id")
    .innerJoin("artifacts", "artifacts.id", "part.artifact_id")
    .leftJoin("retractions", "retractions.artifact_id", "part.artifact_id")
    .select(({ fn }) => [slotOf(start, axis).as("a"), slotOf(end, axis).as("b"), fn.countAll<number>().as("count")])
    .where((one) => one.and({ "file.table_id": table.id, "file.spoke_id": row.spoke, "artifacts.state": "held" }))
    .where("file.max_time", ">=", from)
    .where("file.min_time", "<", to)
    .where("file.problem", "is", null)
    .where("retractions.artifact_id", "is", null)
    .groupBy(["a", "b"])
    .execute();
  for (const { a, b, count } of held) for (const slot of row.slots.slice(Math.max(0, a), b + 1)) slot.held += count;
  const gaps = await db
    .selectFrom("gaps")
    .select(({ fn }) => [
      "state",
      slotOf(sql.ref("at"), axis).as("slot"),
      fn.count<number>("path").distinct().as("count"),
    ])
    .where(isOf(table))
    .where("spoke_id", "=", row.spoke)
    .groupBy(["state", "slot"])
    .execute();
  for (const { state, slot, count } of gaps) Object.assign(row.slots[slot] ?? {}, { [state]: count });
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
