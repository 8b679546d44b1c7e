import { sql } from "kysely";
import { messageOf } from "../../../protocol/fault.js";
import type { BaseNode } from "../module.js";
import type { State } from "../state/state.js";
import { Wakeup } from "../system/clock.js";
import { Mutex } from "../system/mutex.js";
import { printable } from "../text/format.js";
import { Refused, Throttled } from "./call.js";
import { type Destination, formatOf } from "./destination.js";
import type { Notice } from "./notice.js";
import { type Line, type Owner, tablesOf } from "./schema.js";
import { type CallProblem, Troubles } from "./troubles.js";

const timeoutMs = 30_000;
const longestBackoffMs = 600_000;
/** A service that asks for no more than this is waited for, so that a burst goes out at the pace that it allows. */
const longestPauseMs = 60_000;
const mostPauses = 3;
/** Past this, a target's oldest calls are dropped. */
const maxWaiting = 10_000;

/** What the owner of a queue knows about its calls. */
export interface CallOwner {
  /** Throws when a target is gone, and its calls then wait. `redact` takes secrets out of an error's text. */
  destinationOf(line: Line): Promise<Destination & { redact?(text: string): string }>;
  noticeOf(json: string): Promise<Notice>;
}

/** Calls to webhooks, chats and mailboxes, queued with the commit that causes them and sent in order, at least once. */
export class CallQueue {
  /** Typed as one name, since every owner's table has the same columns. */
  readonly #table: "alert_messages";
  readonly #troubles: Troubles;
  readonly #wakeup: Wakeup;
  readonly #sending = new Mutex();
  #added = false;

  constructor(
    private readonly node: BaseNode,
    owner: Owner,
    private readonly calls: CallOwner,
  ) {
    this.#table = `${owner as "alert"}_messages`;
    this.#troubles = new Troubles(owner, node.system.clock);
    this.#wakeup = new Wakeup(node.system.clock);
  }

  async enqueue(trx: State, sender: string, target: string, body: string): Promise<void> {
    const db = tablesOf(trx);
    const seq = sql<number>`(select coalesce(max(seq), 0) + 1 from ${sql.table(this.#table)})`;
    await db.insertInto(this.#table).values({ seq, sender, target, body }).execute();
    const same = sql<boolean>`sender = ${sender} and target = ${target}`;
    const oldestKept = db
      .selectFrom(this.#table)
      .select("seq")
      .where(same)
      .orderBy("seq", "desc")
      .limit(1)
      .offset(maxWaiting - 1);
    const { numDeletedRows } = await db
      .deleteFrom(this.#table)
      .where(same)
      .where("seq", "<", oldestKept)
      .executeTakeFirst();
    if (numDeletedRows > 0)
      await this.#drop(trx, { sender, target }, Number(numDeletedRows), `over ${maxWaiting} were waiting`);
    this.#added = true;
  }

  /** Call after a commit that may have queued something. */
  wake(): void {
    if (this.#added) this.#wakeup.wake();
    this.#added = false;
  }

  waiting(): Promise<(Line & { count: number })[]> {
    const count = sql<number>`cast(count(*) as integer)`.as("count");
    return tablesOf(this.node.db)
      .selectFrom(this.#table)
      .select(["sender", "target", count])
      .groupBy(["sender", "target"])
      .execute();
  }

  problems(): Promise<CallProblem[]> {
    return this.#troubles.list(this.node.db);
  }

  run(signal: AbortSignal): Promise<void> {
    const retryMs: [number, number] = [2000, longestBackoffMs];
    const loop = { job: "call webhooks", everyMs: Infinity, wakeup: this.#wakeup, retryMs, isReported: true };
    return this.node.loops.repeat(loop, signal, async () => {
      if (!(await this.sendAll(signal))) throw new Error("a call failed, and stays queued");
    });
  }

  /** One pass over every target. True if nothing is left. Without a signal to end it, it waits for no service. */
  sendAll(signal?: AbortSignal): Promise<boolean> {
    return this.#sending.run(async () => {
      let isDone = true;
      for (const { sender, target } of await this.waiting()) {
        const line = { sender, target };
        const error = await this.#failureOf(line, (destination, explain) =>
          this.#drain(line, destination, explain, signal),
        );
        if (error === undefined) continue;
        isDone = false;
        if (!signal?.aborted) await this.#troubles.waits(this.node.db, line, error);
      }
      return isDone;
    });
  }

  /** Sends one call ahead of the queue, and says why if that fails. If it arrives, earlier losses count as seen. */
  async test(line: Line, json: string): Promise<string | undefined> {
    const error = await this.#failureOf(line, (destination) => this.#send(destination, json));
    if (error !== undefined) return error;
    await this.#troubles.forget(this.node.db, line);
    this.#wakeup.wake();
    return undefined;
  }

  /** What is wrong with a destination, as far as can be found without sending anything. */
  probe(line: Line): Promise<string | undefined> {
    return this.#failureOf(line, async (destination) => {
      if (formatOf(destination) !== "mail") return;
      const { greetMailServer } = await import("./mail.js");
      await this.#inTime((signal) => greetMailServer(destination, signal));
    });
  }

  async #failureOf(
    line: Line,
    use: (destination: Destination, explain: (error: unknown) => string) => Promise<void>,
  ): Promise<string | undefined> {
    let redact: ((text: string) => string) | undefined;
    const explain = (error: unknown): string =>
      printable(redact?.(messageOf(error)) ?? messageOf(error)).replace(/\.$/, "");
    try {
      const destination = await this.calls.destinationOf(line);
      redact = destination.redact;
      await use(destination, explain);
      return undefined;
    } catch (error) {
      return explain(error);
    }
  }

  async #drain(
    line: Line,
    destination: Destination,
    explain: (error: unknown) => string,
    signal?: AbortSignal,
  ): Promise<void> {
    const { db } = this.node;
    const oldest = tablesOf(db)
      .selectFrom(this.#table)
      .selectAll()
      .where((eb) => eb.and(line))
      .orderBy("seq")
      .limit(1);
    for (let call = await oldest.executeTakeFirst(); call; call = await oldest.executeTakeFirst()) {
      const { seq, body } = call;
      const refusal = await this.#send(destination, body, signal).catch((error: unknown) => {
        if (error instanceof Refused) return explain(error);
        throw error;
      });
      await db.transaction().execute(async (trx) => {
        await tablesOf(trx).deleteFrom(this.#table).where("seq", "=", seq).execute();
        await this.#troubles.answered(trx, line, !refusal);
        if (refusal) await this.#drop(trx, line, 1, refusal);
      });
    }
  }

  #drop(trx: State, line: Line, count: number, reason: string): Promise<void> {
    this.node.log.error({ ...line, count, reason }, "dropped a call");
    return this.#troubles.dropped(trx, line, count, reason);
  }

  async #send(destination: Destination, json: string, signal?: AbortSignal): Promise<void> {
    const { system } = this.node;
    const call = { json, notice: () => this.calls.noticeOf(json) };
    const send = async (limit: AbortSignal): Promise<void> =>
      formatOf(destination) === "mail"
        ? (await import("./mail.js")).sendMail(destination, call, limit)
        : (await import("./webhook.js")).callWebhook(system, destination, call, limit);
    for (let pauses = 0; ; pauses++) {
      try {
        return await this.#inTime(send, signal);
      } catch (error) {
        if (!(error instanceof Throttled && signal) || error.waitMs > longestPauseMs || pauses === mostPauses)
          throw error;
        await system.clock.sleep(error.waitMs, signal);
      }
    }
  }

  async #inTime(work: (signal: AbortSignal) => Promise<void>, signal?: AbortSignal): Promise<void> {
    const limit = new AbortController();
    const stop = (): void => limit.abort(new Error("the server did not answer"));
    signal?.throwIfAborted();
    signal?.addEventListener("abort", stop);
    void this.node.system.clock.sleep(timeoutMs, limit.signal).then(stop);
    try {
      await work(limit.signal);
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }
}
