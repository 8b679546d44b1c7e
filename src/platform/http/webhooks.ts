import { createHmac } from "node:crypto";
import { type Kysely, sql } from "kysely";
import { messageOf } from "../../../protocol/fault.js";
import type { BaseNode } from "../module.js";
import type { State } from "../state/state.js";
import { Wakeup } from "../system/clock.js";
import { Mutex } from "../system/mutex.js";

const timeoutMs = 30_000;
const longestBackoffMs = 600_000;
/** Past this, a target's oldest calls are dropped. */
const maxWaiting = 10_000;

/** A call that waits. Its URL and secret are never stored. */
type Message = { seq: number; sender: string; target: string; body: string };
type QueueName = `${string}_messages`;

export interface Destination {
  url: string;
  secret: string;
  /** Takes secrets out of an error's text. */
  redact?(text: string): string;
}

export function createWebhookQueue(db: State, name: QueueName): Promise<void> {
  return db.schema
    .createTable(name)
    .addColumn("seq", "bigint", (column) => column.primaryKey())
    .addColumn("sender", "text", (column) => column.notNull())
    .addColumn("target", "text", (column) => column.notNull())
    .addColumn("body", "text", (column) => column.notNull())
    .execute();
}

const tablesOf = (db: State): Kysely<{ queue: Message }> => db.withTables<{ queue: Message }>();

/** Signed webhook calls, queued with the commit that causes them and sent in order, at least once. */
export class Webhooks {
  /** Why each sender's calls are waiting. */
  readonly errors = new Map<string, string>();
  /** Typed as one name, since every queue has the same columns. */
  readonly #table: "queue";
  readonly #wakeup: Wakeup;
  readonly #sending = new Mutex();
  #added = false;

  /** `destinationOf` throws when a target is gone, and its calls then wait. */
  constructor(
    private readonly node: BaseNode,
    name: QueueName,
    private readonly destinationOf: (sender: string, target: string) => Destination | Promise<Destination>,
  ) {
    this.#table = name as "queue";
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
    if (numDeletedRows > 0) this.node.log.warn({ sender, target }, "too many webhook calls wait; dropped the oldest");
    this.#added = true;
  }

  /** Call after a commit that may have queued something. */
  wake(): void {
    if (this.#added) this.#wakeup.wake();
    this.#added = false;
  }

  waiting(): Promise<{ sender: string; target: string; count: number }[]> {
    const count = sql<number>`cast(count(*) as integer)`.as("count");
    return tablesOf(this.node.db)
      .selectFrom(this.#table)
      .select(["sender", "target", count])
      .groupBy(["sender", "target"])
      .execute();
  }

  run(signal: AbortSignal): Promise<void> {
    const retryMs: [number, number] = [2000, longestBackoffMs];
    const loop = { job: "call webhooks", everyMs: Infinity, wakeup: this.#wakeup, retryMs, isReported: true };
    return this.node.loops.repeat(loop, signal, async () => {
      if (!(await this.sendAll(signal))) throw new Error("a call failed, and stays queued");
    });
  }

  /** One pass over every target. True if nothing is left. */
  sendAll(signal?: AbortSignal): Promise<boolean> {
    return this.#sending.run(async () => {
      this.errors.clear();
      for (const { sender, target } of await this.waiting()) {
        let destination: Destination | undefined;
        try {
          destination = await this.destinationOf(sender, target);
          await this.#drain(sender, target, destination, signal);
        } catch (error) {
          this.errors.set(sender, destination?.redact?.(messageOf(error)) ?? messageOf(error));
        }
      }
      return this.errors.size === 0;
    });
  }

  async #drain(sender: string, target: string, destination: Destination, signal?: AbortSignal): Promise<void> {
    const db = tablesOf(this.node.db);
    const oldest = db
      .selectFrom(this.#table)
      .selectAll()
      .where((eb) => eb.and({ sender, target }))
      .orderBy("seq")
      .limit(1);
    for (let message = await oldest.executeTakeFirst(); message; message = await oldest.executeTakeFirst()) {
      const status = await this.#post(destination, message.body, signal);
      // These say that this body will never be taken. Any other refusal may be the URL's or the secret's, and can be put right.
      if ([400, 413, 422].includes(status))
        this.node.log.error({ sender, target, status }, "a webhook refused a call for good");
      else if (status < 200 || status > 299) throw new Error(`the webhook answered ${status}`);
      await db.deleteFrom(this.#table).where("seq", "=", message.seq).execute();
    }
  }

  async #post({ url, secret }: Destination, text: string, signal?: AbortSignal): Promise<number> {
    const { clock, network } = this.node.system;
    const timestamp = String(Math.floor(clock.now() / 1000));
    const body = Buffer.from(text);
    const signature = createHmac("sha256", secret).update(`${timestamp}.`).update(body).digest("hex");
    const headers = {
      "content-type": "application/json",
      "content-length": String(body.length),
      "x-hubward-timestamp": timestamp,
      "x-hubward-signature": `sha256=${signature}`,
    };
    const call = new AbortController();
    const stop = (): void => call.abort(new Error("the webhook did not answer"));
    signal?.throwIfAborted();
    signal?.addEventListener("abort", stop);
    void clock.sleep(timeoutMs, call.signal).then(stop);
    try {
      const response = await network.request({ url: new URL(url), method: "POST", headers, body, signal: call.signal });
      for await (const _ of response.body) break;
      return response.status;
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }
}
