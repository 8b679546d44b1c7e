import { Fault } from "../../protocol/fault.js";
import { isLimited, type Scope } from "../../src/platform/auth/scope.js";
import { formatDuration } from "../../src/platform/text/format.js";
import type { SqlProcess } from "../../src/sql/engine/pool.js";
import type { Piece, Statement } from "../../src/sql/engine/session.js";
import type { Format } from "../../src/sql/results/formats.js";
import type { StoredFile } from "../store/store.js";
import { fileName } from "../tables/catalog/files.js";
import type { Engine } from "../tables/engine.js";
import { assess, type Completeness, type Demand, demand } from "./provenance/completeness.js";
import { Resolver, type Window } from "./resolver.js";

export interface Query extends Statement {
  format: Format;
  /** Keeps a spreadsheet from taking text in a CSV answer for a formula. */
  spreadsheet?: boolean;
  scope?: Scope;
  /** Refuses to answer from tables with gaps. */
  require?: Demand;
  /** Shows only the rows of one table that are in these spans of time. */
  within?: Window;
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

/** If a file is why a query failed, says which, and leaves it out of later answers until it is whole again. */
async function blame({ catalog }: Engine, child: SqlProcess, { files }: Resolver, error: Fault): Promise<Fault> {
  const locals = [...files.keys()];
  const message = error.message.replace(/\[([[*?])\]/g, "$1");
  const local = locals.find((name) => message.includes(name)) ?? (await child.call("findDamaged", locals));
  const file = files.get(local ?? "");
  const problem = file && (await catalog.recheck(file));
  if (!problem) return new Fault(error.kind, error.code, error.message, error.remedy);
  const remedy = "Run `hubward verify`. Until it is whole again, queries answer from the other files and say so.";
  return new Fault("integrity", "unreadable_file", `${fileName(file)} cannot be read: ${problem}`, remedy);
}

/** What one query holds while it runs: a slot, a SQL process, the files that it reads, and its deadline. */
class QueryResources {
  readonly #stop = new AbortController();
  readonly #held: (() => void)[] = [];
  readonly signal = this.#stop.signal;

  constructor(
    private readonly engine: Engine,
    client?: AbortSignal,
  ) {
    const { timeout } = engine.settings;
    const ended = new AbortController();
    this.#held.push(() => ended.abort());
    client?.addEventListener("abort", () => this.abort(cancelled()), { signal: ended.signal });
    if (client?.aborted) this.abort(cancelled());
    void engine.node.system.clock.sleep(timeout, ended.signal).then(() => {
      if (ended.signal.aborted) return;
      const message = `The query was stopped after its limit of ${timeout < 1000 ? `${timeout} ms` : formatDuration(timeout)}.`;
      this.abort(
        new Fault("too_large", "query_timeout", message, "Narrow it by time or spoke, or raise query.timeout."),
      );
    });
  }

  async child(): Promise<SqlProcess> {
    const { slots, garbage, pool } = this.engine;
    const free = await slots.take(this.signal);
    this.#held.push(free);
    this.signal.throwIfAborted();
    this.#held.push(garbage.hold());
    const child = pool.take();
    this.#held.push(() => {
      if (this.signal.aborted) child.kill(this.signal.reason);
      pool.giveBack(child);
      if (this.engine.node.url) pool.warm();
    });
    return child;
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
  }
}

/** Starts a query. Whatever goes wrong before its first half megabyte is thrown from here. */
export async function runQuery(engine: Engine, query: Query): Promise<Answer> {
  const { sql, parameters, database, scope = {} } = query;
  // Indexing first lets it use the warm SQL process that the query is about to take.
  await engine.catalog.catchUp();
  const resources = new QueryResources(engine, query.signal);
  let child: SqlProcess | undefined;
  let resolver: Resolver | undefined;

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
      throw child && resolver && fault.details.while_reading ? await blame(engine, child, resolver, fault) : fault;
    } finally {
      if (piece?.last ?? true) resources.release();
    }
  }

  let completeness: Completeness | undefined;
  const first = await step(async () => {
    child = await resources.child();
    const references = await child.call(
      "analyze",
      { sql, parameters, database },
      isLimited(scope) ? JSON.stringify(scope) : "",
    );
    const names = new Resolver(engine, scope, child.limits.scratch, query.within);
    resolver = names;
    completeness = await engine.catalog.current(async () => {
      const unresolved = await names.resolve(references, database).catch(Fault.from);
      if (unresolved && unresolved.code !== "unknown_table") throw unresolved;
      const found = await assess(engine, names.reads);
      if (query.require) await demand(engine, found, names.reads, scope, query.require);
      if (!unresolved) return found;
      // A table may be declared before any of it has arrived.
      const message = [unresolved.message, ...(found.complete ? [] : found.notices)].join(" ");
      throw new Fault(unresolved.kind, unresolved.code, message, unresolved.remedy);
    });
    await resources.borrow([...names.files.values()]);
    return child.call("execute", names.views, query.format, query.spreadsheet ?? false);
  });

  let ahead = Promise.resolve(first);
  return {
    completeness: completeness as Completeness,
    async next() {
      const piece = await ahead;
      // The SQL process makes the next piece while this one is sent.
      if (!piece.last) ahead = step(() => (child as SqlProcess).call("more"));
      ahead.catch(() => {});
      return piece;
    },
    cancel: () => resources.abort(cancelled()),
  };
}
