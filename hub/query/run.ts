import { Fault } from "../../protocol/fault.js";
import { isLimited, type Scope } from "../../src/platform/auth/scope.js";
import { untilAborted } from "../../src/platform/items.js";
import { ticks } from "../../src/platform/system/clock.js";
import { formatDuration } from "../../src/platform/text/format.js";
import type { SqlProcess } from "../../src/sql/engine/pool.js";
import type { Piece, Statement } from "../../src/sql/engine/session.js";
import type { Format, Style } from "../../src/sql/results/formats.js";
import type { Reference } from "../../src/sql/statement/analyze.js";
import type { StoredFile } from "../store/store.js";
import type { Engine } from "../tables/engine.js";
import { BadOnArrival, blame } from "./blame.js";
import { judge } from "./completeness/demand.js";
import type { Completeness, Demand, TableRead } from "./completeness/shape.js";
import { listDerivations, withSources } from "./derived/lineage.js";
import { copySystemTables, systemTableOf } from "./provenance/system-tables.js";
import { Resolver, type Window } from "./resolver.js";
import { wantedTables } from "./wanted-tables.js";

export interface Query extends Statement {
  format: Format;
  style?: Style;
  scope?: Scope;
  /** Refuses to answer from tables with gaps. */
  require?: Demand;
  /** Shows only the rows of one table that are in these spans of time. */
  within?: Window;
  /** The name of the token that asks. Unset for the hub's own pipelines, which may read at their own pace. */
  client?: string;
  /** Is told what the query reads, while the catalog stands still. */
  onReads?(reads: TableRead[]): Promise<void>;
  /** Aborts when the client leaves. */
  signal?: AbortSignal;
}

/** A query that has begun to answer. Read it to its last piece, or cancel it. */
export interface Answer {
  completeness: Completeness;
  next(): Promise<Piece>;
  cancel(): void;
}

const cancelled = (): Fault => new Fault("usage", "cancelled", "The query was cancelled.", "Send it again.");

/** How long a client may leave its answer unread: while other queries wait for a slot, and while none does. */
const stallMs = { contended: 10_000, free: 60_000 };

/** What one query holds while it runs: a slot, a SQL process, the files that it reads, and its deadline. */
class QueryResources {
  readonly #stop = new AbortController();
  readonly #held: (() => void)[] = [];
  readonly #turn: (() => void)[] = [];
  readonly signal = this.#stop.signal;

  constructor(
    private readonly engine: Engine,
    spentMs: number,
    client?: AbortSignal,
  ) {
    const { timeout } = engine.settings;
    const ended = new AbortController();
    this.#held.push(() => ended.abort());
    client?.addEventListener("abort", () => this.abort(cancelled()), { signal: ended.signal });
    if (client?.aborted) this.abort(cancelled());
    void engine.node.system.clock.sleep(Math.max(0, timeout - spentMs), ended.signal).then(() => {
      if (ended.signal.aborted) return;
      const message = `The query was stopped after its limit of ${timeout < 1000 ? `${timeout} ms` : formatDuration(timeout)}.`;
      this.abort(
        new Fault("too_large", "query_timeout", message, "Narrow it by time or spoke, or raise query.timeout."),
      );
    });
  }

  async child(owner: string): Promise<SqlProcess> {
    const { slots, garbage, pool } = this.engine;
    const free = await slots.take(owner, this.signal);
    this.#turn.push(free);
    this.signal.throwIfAborted();
    this.#turn.push(garbage.hold());
    const child = pool.take();
    this.#turn.push(() => {
      if (this.signal.aborted) child.kill(this.signal.reason);
      pool.giveBack(child);
      if (this.engine.node.url) pool.warm();
    });
    return child;
  }

  /** Gives back the slot and the process. */
  endTurn(): void {
    for (const release of this.#turn.splice(0).reverse()) release();
  }

  /** Drops the query if its reader does not come back. Returns the function that says it has. */
  awaitReader(): () => void {
    const { clock } = this.engine.node.system;
    const [since, back] = [clock.elapsed(), new AbortController()];
    void (async () => {
      for await (const _ of ticks(clock, 1000, back.signal)) {
        const waitedMs = clock.elapsed() - since;
        if (this.#turn.length === 0) return;
        if (waitedMs < stallMs[this.engine.slots.isContended ? "contended" : "free"]) continue;
        const message = `The query was dropped, as its answer was not read for ${formatDuration(waitedMs)}.`;
        const remedy = "Read the answer as it comes, for example into a file.";
        return this.abort(new Fault("usage", "reader_stalled", message, remedy));
      }
    })();
    return () => back.abort();
  }

  async borrow(files: StoredFile[]): Promise<void> {
    this.#held.push(await this.engine.node.store.lend(files, true));
    this.signal.throwIfAborted();
  }

  abort(reason: Fault): void {
    this.#stop.abort(reason);
    this.release();
  }

  release(): void {
    for (const release of this.#held.splice(0).reverse()) release();
    this.endTurn();
  }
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
  return new Fault(fault.kind, fault.code, [fault.message, ...completeness.notices].join("\n"), fault.remedy);
}

async function tryQuery(engine: Engine, query: Query, spentMs: number): Promise<Answer> {
  const { sql, parameters, database, scope = {} } = query;
  const resources = new QueryResources(engine, spentMs, query.signal);
  let child: SqlProcess | undefined;
  let resolver: Resolver | undefined;
  let completeness: Completeness | undefined;

  async function step(work: () => Promise<Piece>): Promise<Piece> {
    const finish = (): unknown => child?.call("finish").catch((error: unknown) => child?.kill(Fault.from(error)));
    let piece: Piece | undefined;
    try {
      piece = await work();
      if (piece.last) await finish();
      return piece;
    } catch (error) {
      await finish();
      const fault = Fault.from(error);
      throw child && resolver && fault.details.while_reading
        ? await blame(engine, child, resolver.files, fault)
        : withUnreadable(fault, completeness);
    } finally {
      if (piece?.last ?? true) resources.release();
    }
  }

  async function begin(): Promise<[SqlProcess, Reference[]]> {
    child = await resources.child(query.client ?? "");
    const limits = isLimited(scope) ? JSON.stringify(scope) : "";
    return [child, await child.call("analyze", { sql, parameters, database }, limits)];
  }

  const first = await step(async () => {
    const { catalog } = engine;
    const { signal } = resources;
    const plans = (await engine.pipelines?.recent()) ?? [];
    let [own, all] = await begin();
    const wanted = withSources(wantedTables(all, database), await listDerivations(engine.node.db, plans));
    if (await untilAborted(signal, catalog.isBehind(wanted))) {
      // It waits without a slot, and indexing gets the warm SQL process.
      await own.call("finish");
      child = undefined;
      resources.endTurn();
      await catalog.catchUp(wanted, signal);
      [own, all] = await begin();
    }
    const systemViews = await copySystemTables(engine, all, { database, scope, scratch: own.limits.scratch, signal });
    const references = all.filter((reference) => !systemTableOf(reference, database));
    const names = new Resolver(engine, scope, query.within);
    resolver = names;
    const resolve = async (): Promise<Completeness> => {
      const unresolved = await names.resolve(references, database).catch(Fault.from);
      if (unresolved && unresolved.code !== "unknown_table") throw unresolved;
      const found = await judge(engine, names.reads, scope, query.require);
      await query.onReads?.(names.reads);
      if (!unresolved) return found;
      // A table may be declared before any of it has arrived.
      const message = [unresolved.message, ...(found.complete ? [] : found.notices)].join(" ");
      throw new Fault(unresolved.kind, unresolved.code, message, unresolved.remedy);
    };
    completeness = await catalog.current(resolve, wanted, signal);
    await resources.borrow([...names.files.values()]);
    return own.call("execute", [...systemViews, ...names.views], query.format, query.style ?? {});
  });

  let ahead = Promise.resolve(first);
  let readerIsBack = (): void => {};
  return {
    completeness: completeness as Completeness,
    async next() {
      readerIsBack();
      resources.signal.throwIfAborted();
      const piece = await ahead;
      if (!piece.last && query.client !== undefined) readerIsBack = resources.awaitReader();
      // The SQL process makes the next piece while this one is sent.
      if (!piece.last) ahead = step(() => (child as SqlProcess).call("more"));
      ahead.catch(() => {});
      return piece;
    },
    cancel: () => resources.abort(cancelled()),
  };
}
