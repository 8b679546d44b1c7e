import { Fault } from "../../protocol/fault.js";
import { isLimited } from "../../src/platform/auth/scope.js";
import { untilAborted } from "../../src/platform/items.js";
import type { Completeness } from "../../src/sql/answer/completeness.js";
import { gapNotices } from "../../src/sql/answer/describe.js";
import { type Answer, type Question, RunningQuery } from "../../src/sql/answer/running.js";
import type { SqlProcess } from "../../src/sql/engine/pool.js";
import type { Reference, SavedView } from "../../src/sql/statement/analyze.js";
import { findTable, tableName } from "../tables/catalog/tables.js";
import type { Engine } from "../tables/engine.js";
import { BadOnArrival, blame } from "./blame.js";
import { judge } from "./completeness/demand.js";
import type { TableRead } from "./completeness/shape.js";
import { listDerivations, withSources } from "./derived/lineage.js";
import { SpokeColumns } from "./derived/spoke-columns.js";
import { copySystemTables, systemTableOf } from "./provenance/system-tables.js";
import { Resolver, type Window } from "./resolver.js";
import { viewsIn } from "./views/saved.js";
import { wantedTables } from "./wanted-tables.js";

export interface Query extends Question {
  /** Shows only the rows of one table that are in these spans of time. */
  within?: Window;
  /** Is told what the query reads, while the catalog stands still. */
  onReads?(reads: TableRead[]): Promise<void>;
}

/** Starts a query. Whatever goes wrong before its first half megabyte is thrown from here. */
export async function runQuery(engine: Engine, query: Query): Promise<Answer> {
  const { clock } = engine.node.system;
  for (const startedAt = clock.elapsed(); ; ) {
    try {
      return await tryQuery(engine, query, clock.elapsed() - startedAt);
    } catch (error) {
      if (!(error instanceof BadOnArrival)) throw error;
    }
  }
}

/** A column that a query names may be only in files that were left out. */
function withUnreadable(fault: Fault, completeness?: Completeness): Fault {
  if (!completeness?.unreadable || !fault.message.startsWith("Binder Error")) return fault;
  return new Fault(fault.kind, fault.code, [fault.message, ...gapNotices(completeness)].join("\n"), fault.remedy);
}

/** A spoke may deliver a table of a view's name. That must not change what the view's readers get. */
async function hiddenTables({ db }: Engine, views: SavedView[]): Promise<string[]> {
  const notices: string[] = [];
  for (const { database, name } of views) {
    const table = await findTable(db, database, name);
    if (table)
      notices.push(`The view ${tableName(table)} hides a table of the same name. Remove it to read that table.`);
  }
  return notices;
}

async function tryQuery(engine: Engine, query: Query, spentMs: number): Promise<Answer> {
  const { sql, parameters, database, homes, isOnlyDescribed, scope = {} } = query;
  const running = new RunningQuery(engine, query, spentMs);
  let resolver: Resolver | undefined;
  let completeness: Completeness | undefined;
  let saved: SavedView[] = [];

  const explain = async (fault: Fault, child?: SqlProcess): Promise<Fault> =>
    child && resolver && fault.details.while_reading
      ? blame(engine, child, resolver.files, fault)
      : withUnreadable(fault, completeness);

  async function begin(): Promise<[SqlProcess, Reference[]]> {
    const child = await running.takeTurn(() => engine.garbage.hold());
    const limits = isLimited(scope) ? JSON.stringify(scope) : "";
    const references = await child.call("analyze", { sql, parameters, database, homes, isOnlyDescribed }, limits);
    saved = await viewsIn(engine.db, references, database, scope);
    return [child, saved.length > 0 ? await child.call("withViews", saved) : references];
  }

  return running.answer(explain, async () => {
    const { catalog } = engine;
    const { signal } = running;
    const plans = (await engine.pipelines?.recent()) ?? [];
    let [own, all] = await begin();
    const derivations = await listDerivations(engine.node.db, plans);
    const wanted = withSources(wantedTables(all, database), derivations);
    if (await untilAborted(signal, catalog.isBehind(wanted))) {
      // It waits without a slot, and indexing gets the warm SQL process.
      await own.call("finish");
      running.endTurn();
      await catalog.catchUp(wanted, signal);
      [own, all] = await begin();
    }
    const systemViews = await copySystemTables(engine, all, { database, scope, scratch: own.limits.scratch, signal });
    const references = all.filter((reference) => !systemTableOf(reference, database));
    const names = new Resolver(engine, scope, new SpokeColumns(engine.node.db, own, derivations), query.within);
    resolver = names;
    const resolve = async (): Promise<Completeness> => {
      const unresolved = await names.resolve(references, database).catch(Fault.from);
      if (unresolved && unresolved.code !== "unknown_table") throw unresolved;
      const found = await judge(engine, names.reads, scope, query.require);
      await query.onReads?.(names.reads);
      if (!unresolved) return found;
      // A table may be declared before any of it has arrived.
      const message = [unresolved.message, ...gapNotices(found)].join(" ");
      throw new Fault(unresolved.kind, unresolved.code, message, unresolved.remedy);
    };
    completeness = await catalog.current(resolve, wanted, signal);
    completeness.notices.push(...(await hiddenTables(engine, saved)));
    running.keep(await engine.node.store.lend([...names.files.values()], true));
    return { completeness, views: [...systemViews, ...names.views] };
  });
}
