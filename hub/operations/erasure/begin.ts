// Counts what an erasure would take, and binds the hub to it.
import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { State } from "../../../src/platform/state/state.js";
import { plural } from "../../../src/platform/text/format.js";
import { fold } from "../../../src/sql/quote.js";
import { isHolder } from "../../records/holdings.js";
import { fileName, hasFiles } from "../../tables/catalog/files.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { listTables, requireTable, type Table, tableName, tableNamed } from "../../tables/catalog/tables.js";
import { enterCopies } from "../../tables/erasure/copies.js";
import { eraseOtherFiles, otherFilesOf } from "../../tables/erasure/leftovers.js";
import { addErasure } from "../../tables/erasure/records.js";
import { commitTo } from "../../tables/erasure/rewrite.js";
import { type Found, type Searching, search } from "../../tables/erasure/search.js";
import { hasPublished } from "../../tables/iceberg/snapshots.js";
import { recordChange } from "../audit.js";
import { type Derived, derivedFrom, readersOf } from "./derived.js";
import type { Eraser, ErasurePlan } from "./finish.js";
import type { Reach } from "./remains.js";
import { type Condition, conditionOf, derivedTarget, ownTarget } from "./targets.js";

export interface Request {
  table?: string;
  where?: string;
  spoke?: string;
  reason?: string;
  whole_files: boolean;
  dry_run: boolean;
}

export interface Count {
  table: string;
  /** Null where they cannot be told from the others. */
  rows: number | null;
  artifacts: number | null;
  /** It is made from a table that loses rows. */
  derived?: true;
  /** Its intervals that lose rows are computed again. */
  recomputed?: true;
}

export interface Counted {
  /** Those that were asked for, without their copies in derived tables. */
  rows: number;
  artifacts: number;
  /** A whole spoke's artifacts that are in no table. */
  other_files: number;
  tables: Count[];
  /** A sentence for each file whose rows stay. */
  problems: string[];
}

function countOf({ table, matching, whole }: Found): Count & { rows: number; artifacts: number } {
  const parts = [...matching, ...whole];
  return { table: tableName(table), rows: parts.reduce((sum, { erased }) => sum + erased, 0), artifacts: parts.length };
}

const problemsOf = ({ stuck }: Found): string[] =>
  stuck.map((file) =>
    file.problem === null
      ? `${fileName(file)} cannot be written again exactly, so all its rows stay.`
      : `${fileName(file)} cannot be searched, as ${file.problem.replace(/\.$/, "")}. It will be if it becomes readable.`,
  );

/** The tables in which a spoke has rows, or has had them so lately that Iceberg still does. */
async function tablesOf({ engine: { db } }: Eraser, spoke: string): Promise<Table[]> {
  const tables: Table[] = [];
  for (const table of await listTables(db))
    if ((await hasFiles(db, table.id, spoke)) || (await hasPublished(db, table, spoke))) tables.push(table);
  return tables;
}

/** Takes the column names from each derived table in which the condition turns out to make no sense. */
async function countDerived(
  { engine }: Eraser,
  derived: Derived[],
  condition: Condition,
  searching: Searching,
): Promise<{ counts: Count[]; problems: string[] }> {
  const [counts, problems]: [Count[], string[]] = [[], []];
  for (const one of derived) {
    const table = await tableNamed(engine.db, one.table);
    if (!table) continue;
    const target = await derivedTarget(engine, one, condition);
    const found = await (target && search(engine, target, searching))?.catch((error: unknown) => {
      if (Fault.from(error).code !== "bad_sql") throw error;
    });
    if (found) problems.push(...problemsOf(found));
    else one.columns = undefined;
    const count = found ? countOf(found) : { table: tableName(table), rows: null, artifacts: null };
    counts.push({ ...count, derived: true, ...(one.isRollup && { recomputed: true }) });
  }
  return { counts, problems };
}

/** Returns the erasure's ID, unless it is a dry run. The caller holds the lease on the tables' files. */
export async function begin(
  eraser: Eraser,
  request: Request,
  { by, lease, report }: { by: string; lease: Lease; report: Report },
): Promise<{ id?: number; counted: Counted; reach: Reach }> {
  const { engine, runs, freeThrough } = eraser;
  const { db, node, catalog } = engine;
  const { where, spoke, whole_files: takesWhole } = request;
  await catalog.catchUp(request.table === undefined ? () => true : onlyTables(request.table));
  const table = request.table === undefined ? undefined : await requireTable(db, request.table);
  if (spoke !== undefined && !(await isHolder(db, spoke)) && !(await node.registry.find(spoke)))
    throw new Fault(
      "not_found",
      "unknown_spoke",
      `The hub has never had a spoke ${spoke}.`,
      "See `hubward spokes list`.",
    );
  const condition = await conditionOf(engine, { table, where, spoke });
  const wholeSpoke = table ? undefined : spoke;
  const tables = table ? [table] : await tablesOf(eraser, spoke as string);

  await enterCopies(engine, tables.map(tableName));
  const searching = { takesWhole, signal: lease.signal, report };
  const found: Found[] = [];
  for (const one of tables) {
    const target = await ownTarget(engine, one, condition);
    found.push(await search(engine, where === undefined ? { ...target, rule: undefined } : target, searching));
  }
  const others = wholeSpoke === undefined ? [] : await otherFilesOf(db, wholeSpoke);

  await runs.definitions.all();
  const plans = runs.definitions.loaded();
  // A spoke's rows live on in derived tables after they have expired from their own.
  const roots = (table ? [table] : await listTables(db)).map((one) => fold(tableName(one)));
  const made = await derivedFrom(engine, plans, roots, condition.names);
  const derived = made.filter((one) => !table || one.table !== roots[0]);
  const own = found.map(countOf);
  const { counts: copies, problems } = await countDerived(eraser, derived, condition, searching);
  const total = (key: "rows" | "artifacts"): number => own.reduce((sum, count) => sum + count[key], 0);
  const counted = {
    ...{ rows: total("rows"), artifacts: total("artifacts"), other_files: others.length },
    ...{ tables: [...own, ...copies], problems: [...found.flatMap(problemsOf), ...problems] },
  };
  const parts = found.flatMap(({ matching, whole, unsearched }) => [...matching, ...whole, ...unsearched]);
  const reach = {
    spokes: [...new Set([...parts.map(({ spoke_id }) => spoke_id), ...(spoke === undefined ? [] : [spoke])])],
    ...{ table: table && tableName(table), only: condition.filter.spokes },
    untouched: copies.filter(({ rows, recomputed }) => rows === null && !recomputed).map((count) => count.table),
    readers: await readersOf(engine, plans, [...roots, ...derived.map((one) => one.table)]),
  };
  if (request.dry_run) return { counted, reach };

  // A relay wraps what it has not passed on yet, or the hub above would wait for it for ever.
  await freeThrough();
  const plan: ErasurePlan = { condition, tables: tables.map(tableName), derived, wholeSpoke, takesWhole };
  const id = await catalog.change(async (trx) => {
    await lease.fence(trx as unknown as State);
    const at = node.system.clock.now();
    const { id } = await addErasure(trx, at, plan);
    for (const one of found) await commitTo(engine, trx, id, one);
    await eraseOtherFiles(trx, id, others);
    const files = others.length > 0 ? `, and ${plural(others.length, "other file")}` : "";
    const message = `Erasure ${id}: ${plural(counted.rows, "row")} in ${plural(counted.artifacts, "artifact")}${files}.`;
    const detail = JSON.stringify({ table: request.table, where, spoke, reason: request.reason, rows: counted.rows });
    await recordChange(trx as unknown as State, { at, actor: by, action: "erase", detail, message });
    return id;
  });
  return { id, counted, reach };
}
