import { Fault } from "../../../protocol/fault.js";
import type { Scope } from "../../platform/auth/scope.js";
import type { BaseNode } from "../../platform/module.js";
import { ticks } from "../../platform/system/clock.js";
import { formatDuration } from "../../platform/text/format.js";
import type { SqlPool, SqlProcess } from "../engine/pool.js";
import type { Piece, Statement } from "../engine/session.js";
import type { Slots } from "../engine/slots.js";
import type { View } from "../files/views.js";
import type { Encoding, Style } from "../results/formats.js";
import type { QuerySettings } from "../settings.js";
import type { Completeness, Demand } from "./completeness.js";

/** What runs a node's queries. */
export interface SqlEngine {
  node: BaseNode;
  settings: QuerySettings;
  pool: SqlPool;
  slots: Slots;
}

export interface Question extends Statement {
  format: Encoding;
  style?: Style;
  scope?: Scope;
  /** Refuses to answer from tables with gaps. */
  require?: Demand;
  /** The name of the token that asks. Unset for the hub's own pipelines, which may read at their own pace. */
  client?: string;
  /** Aborts when the client leaves. */
  signal?: AbortSignal;
}

/** What a statement's names stand for, and what is known to be absent from them. */
export interface Prepared {
  views: View[];
  completeness: Completeness;
}

type Explain = (fault: Fault, child?: SqlProcess) => Promise<Fault>;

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
export class RunningQuery {
  readonly #stop = new AbortController();
  readonly #held: (() => void)[] = [];
  readonly #turn: (() => void)[] = [];
  #child?: SqlProcess;
  readonly signal: AbortSignal = this.#stop.signal;

  constructor(
    private readonly engine: SqlEngine,
    private readonly question: Question,
    spentMs = 0,
  ) {
    const client = question.signal;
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

  /** Waits for a slot and a process. What `alongside` takes is given back with them. */
  async takeTurn(alongside?: () => () => void): Promise<SqlProcess> {
    const { slots, pool } = this.engine;
    const free = await slots.take(this.question.client ?? "", this.signal);
    this.#turn.push(free);
    this.signal.throwIfAborted();
    if (alongside) this.#turn.push(alongside());
    const child = pool.take();
    this.#turn.push(() => {
      if (this.signal.aborted) child.kill(this.signal.reason);
      pool.giveBack(child);
      if (this.engine.node.url && pool.staysWarm) pool.warm();
    });
    this.#child = child;
    return child;
  }

  /** Gives back the slot and the process. */
  endTurn(): void {
    this.#child = undefined;
    for (const release of this.#turn.splice(0).reverse()) release();
  }

  /** Drops the query if its reader does not come back. Returns the function that says it has. */
  #awaitReader(): () => void {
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

  /** Has something given back when the query ends, which may be now. */
  keep(giveBack: () => void): void {
    this.#held.push(giveBack);
    this.signal.throwIfAborted();
  }

  /**
   * `prepare` takes a turn and has the statement analyzed. `explain` may name a better cause for a failure. Whatever
   * goes wrong before the answer's first half megabyte is thrown from here.
   */
  async answer(explain: Explain, prepare: () => Promise<Prepared>): Promise<Answer> {
    const { format, style = {}, client } = this.question;
    let [child, completeness] = [] as unknown as [SqlProcess, Completeness];
    let ahead = this.#step(explain, async () => {
      const prepared = await prepare();
      this.signal.throwIfAborted();
      [child, completeness] = [this.#child as SqlProcess, prepared.completeness];
      return child.call("execute", prepared.views, format, style);
    });
    await ahead;
    let readerIsBack = (): void => {};
    return {
      completeness,
      next: async () => {
        readerIsBack();
        this.signal.throwIfAborted();
        const piece = await ahead;
        if (!piece.last && client !== undefined) readerIsBack = this.#awaitReader();
        // The SQL process makes the next piece while this one is sent.
        if (!piece.last) ahead = this.#step(explain, () => child.call("more"));
        ahead.catch(() => {});
        return piece;
      },
      cancel: () => this.abort(cancelled()),
    };
  }

  async #step(explain: Explain, work: () => Promise<Piece>): Promise<Piece> {
    const finish = (child = this.#child): unknown =>
      child?.call("finish").catch((error: unknown) => child.kill(Fault.from(error)));
    let piece: Piece | undefined;
    try {
      piece = await work();
      if (piece.last) await finish();
      return piece;
    } catch (error) {
      await finish();
      throw await explain(Fault.from(error), this.#child);
    } finally {
      if (piece?.last ?? true) this.release();
    }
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
