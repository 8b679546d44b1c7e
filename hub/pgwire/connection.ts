import { setImmediate } from "node:timers/promises";
import { Fault } from "../../protocol/fault.js";
import type { Clock } from "../../src/platform/system/clock.js";
import { cString, frame, parameterDescription } from "../../src/sql/results/postgres/frames.js";
import { scalars } from "../../src/sql/results/postgres/types.js";
import type { Portal, Session } from "./session.js";
import { statementsIn } from "./statement/statements.js";
import { errorResponse, moved, sqlError } from "./wire/errors.js";
import { type Message, parseMessage } from "./wire/messages.js";
import type { Wire } from "./wire/wire.js";

/** As for the body of a query over HTTP. */
const messageBytes = 1 << 20;

/** Speaks the simple and the extended protocol with one client that has signed in. */
export class Connection {
  #running?: AbortController;
  /** The text that a position in an error refers to. */
  #text = "";

  constructor(
    private readonly wire: Wire,
    readonly session: Session,
    private readonly clock: Clock,
  ) {
    wire.closed.addEventListener("abort", () => this.cancel());
  }

  cancel(): void {
    this.#running?.abort(new Fault("usage", "cancelled", "The query was cancelled.", "Send it again."));
  }

  async serve(): Promise<void> {
    this.#ready();
    try {
      // After an error in the extended protocol, all up to the next Sync is skipped.
      for (let isSkipping = false; ; ) {
        const { type, body } = await this.wire.readMessage(messageBytes);
        if (type === "X") return;
        if (isSkipping && type !== "S") continue;
        const isDone = await this.#attempt((signal) => this.#handle(parseMessage(type, body), signal));
        isSkipping = !isDone && type !== "Q" && type !== "S";
        if (type === "Q" || type === "S") this.#ready();
        await (type === "Q" || type === "S" ? this.wire.flush() : this.wire.flushIfFull());
      }
    } finally {
      this.session.portals.remove();
    }
  }

  #ready(): void {
    const { session, wire } = this;
    if (session.status === "I") session.endTransaction(true);
    wire.send(...session.variables.reports(), frame("Z", Buffer.from(session.status)));
  }

  async #attempt(work: (signal: AbortSignal) => Promise<void>): Promise<boolean> {
    const running = new AbortController();
    this.#running = running;
    try {
      await work(running.signal);
      return true;
    } catch (error) {
      // PostgreSQL counts characters, where JavaScript counts some as two.
      const cause = running.signal.aborted ? running.signal.reason : error;
      const fault = moved(cause, (index) => [...this.#text.slice(0, index)].length);
      if (this.wire.closed.aborted || fault.kind === "unauthenticated") throw fault;
      if (this.session.status === "T") this.session.status = "E";
      this.wire.send(errorResponse(fault, "ERROR"));
      return false;
    } finally {
      this.#running = undefined;
    }
  }

  /** Runs one statement's work within the session's `statement_timeout`. */
  async #timed<T>(text: string, work: () => Promise<T>): Promise<T> {
    const [running, { timeoutMs }] = [this.#running, this.session.variables];
    this.#text = text;
    if (timeoutMs === 0) return work();
    const ended = new AbortController();
    void this.clock.sleep(timeoutMs, ended.signal).then(() => {
      if (!ended.signal.aborted) running?.abort(sqlError("57014", "The query was stopped by statement_timeout."));
    });
    return work().finally(() => ended.abort());
  }

  async #execute(portal: Portal, most: number, signal: AbortSignal): Promise<void> {
    const { statement } = portal.prepared;
    const tag = statement && (await this.session.execute(portal, statement, most, signal));
    this.wire.send(!statement ? frame("I") : tag === undefined ? frame("s") : frame("C", cString(tag)));
  }

  async #query(text: string, signal: AbortSignal): Promise<void> {
    const { session, wire } = this;
    const statements = statementsIn(text);
    if (statements.length === 0) wire.send(frame("I"));
    for (const [at, statement] of statements.entries()) {
      // Thousands of SETs in one text must not hold up the hub.
      if (at % 100 === 99) await setImmediate();
      signal.throwIfAborted();
      const portal = {
        prepared: { statement, text, types: [] },
        binding: { values: [], binaryValues: [], binary: [] },
      };
      session.portals.add("", portal, 0);
      await this.#timed(text, async () => {
        const rows = await session.open(portal, signal);
        if (rows) wire.send(rows.description);
        await this.#execute(portal, Infinity, signal);
      });
      await wire.flushIfFull();
    }
  }

  async #handle(message: Message, signal: AbortSignal): Promise<void> {
    const { session, wire } = this;
    const { statements, portals } = session;
    switch (message.type) {
      case "query":
        return this.#query(message.sql, signal);
      case "parse": {
        const [statement, ...more] = statementsIn(message.sql);
        if (more.length > 0) throw sqlError("42601", "A prepared statement cannot hold more than one statement.");
        const select = statement?.kind === "declare" ? statement.select : statement;
        const length = Math.max(message.types.length, select && "parameters" in select ? select.parameters : 0);
        const types = Array.from({ length }, (_, at) => message.types[at] ?? 0);
        statements.add(message.name, { statement, text: message.sql, types }, message.sql.length + 8 * length);
        return wire.send(frame("1"));
      }
      case "bind": {
        const portal = { prepared: statements.get(message.statement), binding: message.binding };
        const [given, wanted] = [message.binding.values.length, portal.prepared.types.length];
        if (given !== wanted)
          throw sqlError("08P01", `The statement has ${wanted} parameters, and got ${given} values.`);
        portals.add(message.portal, portal, session.sizeOf(portal));
        return wire.send(frame("2"));
      }
      case "describe": {
        if (message.of === "portal") {
          const portal = portals.get(message.name);
          // The client is told the columns anew.
          if (!portal.rows) portal.prepared.promised = undefined;
          const rows = await this.#timed(portal.prepared.text, () => session.open(portal, signal));
          return wire.send(rows?.description ?? frame("n"));
        }
        const prepared = statements.get(message.name);
        const description = await this.#timed(prepared.text, () => session.describe(prepared, signal));
        const types = prepared.types.map((oid) => oid || scalars.text.oid);
        return wire.send(parameterDescription(types), description ?? frame("n"));
      }
      case "execute": {
        const portal = portals.get(message.portal);
        const most = message.most > 0 ? message.most : Infinity;
        return this.#timed(portal.prepared.text, () => this.#execute(portal, most, signal));
      }
      case "close":
        (message.of === "portal" ? portals : statements).remove(message.name);
        return wire.send(frame("3"));
      case "flush":
        return wire.flush();
    }
  }
}
