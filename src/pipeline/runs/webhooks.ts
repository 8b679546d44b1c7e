import { createHmac } from "node:crypto";
import { sql } from "kysely";
import { messageOf } from "../../../protocol/fault.js";
import type { Node } from "../../node/module.js";
import type { State } from "../../state/state.js";
import { Bell } from "../../system/clock.js";
import { Mutex } from "../../system/mutex.js";
import { jitter } from "../../system/system.js";
import type { Webhook } from "../definition/options.js";
import { type Plan, redact } from "../definition/plan.js";
import type { Library } from "./library.js";
import { tablesOf } from "./schema.js";

const timeoutMs = 30_000;
const longestBackoffMs = 600_000;
/** Past this, a target's oldest calls are dropped. */
const maxWaiting = 10_000;

function webhookOf(plan: Plan, target: string): Webhook | undefined {
  if (target === "on_failure" || target === "on_recovery") return plan.settings[target]?.notify;
  return plan.steps.find(({ id, kind }) => kind === "notify" && `step:${id}` === target)?.options as
    | Webhook
    | undefined;
}

/** Webhook calls, queued with the commit that causes them and sent in order, at least once. */
export class Webhooks {
  /** Why each pipeline's calls are waiting. */
  readonly errors = new Map<string, string>();
  readonly #bell: Bell;
  readonly #sending = new Mutex();
  #added = false;

  constructor(
    private readonly node: Node,
    private readonly library: Library,
  ) {
    this.#bell = new Bell(node.system.clock);
  }

  async enqueue(trx: State, pipeline: string, target: string, body: string): Promise<void> {
    const db = tablesOf(trx);
    const seq = sql<number>`(select coalesce(max(seq), 0) + 1 from pipeline_messages)`;
    await db.insertInto("pipeline_messages").values({ seq, pipeline, target, body }).execute();
    const same = sql<boolean>`pipeline = ${pipeline} and target = ${target}`;
    const oldestKept = db
      .selectFrom("pipeline_messages")
      .select("seq")
      .where(same)
      .orderBy("seq", "desc")
      .limit(1)
      .offset(maxWaiting - 1);
    const { numDeletedRows } = await db
      .deleteFrom("pipeline_messages")
      .where(same)
      .where("seq", "<", oldestKept)
      .executeTakeFirst();
    if (numDeletedRows > 0) this.node.log.warn({ pipeline, target }, "too many webhook calls wait; dropped the oldest");
    this.#added = true;
  }

  /** Call after a commit that may have queued something. */
  wake(): void {
    if (this.#added) this.#bell.ring();
    this.#added = false;
  }

  waiting(): Promise<{ pipeline: string; target: string; count: number }[]> {
    const count = sql<number>`cast(count(*) as integer)`.as("count");
    return tablesOf(this.node.db)
      .selectFrom("pipeline_messages")
      .select(["pipeline", "target", count])
      .groupBy(["pipeline", "target"])
      .execute();
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let backoffMs = 1000; !signal.aborted; ) {
      const sent = await this.sendAll(signal).catch(() => false);
      backoffMs = sent ? 1000 : Math.min(longestBackoffMs, backoffMs * 2);
      await this.#bell.wait(sent ? Infinity : jitter(this.node.system, backoffMs), signal);
    }
  }

  /** One pass over every target. True if nothing is left. */
  sendAll(signal?: AbortSignal): Promise<boolean> {
    return this.#sending.run(async () => {
      this.errors.clear();
      for (const { pipeline, target } of await this.waiting()) {
        const plan = (await this.library.all()).find(({ name }) => name === pipeline)?.good?.plan;
        const webhook = plan && webhookOf(plan, target);
        try {
          if (!webhook) throw new Error(`the pipeline no longer has ${target.replace(":", " ")}`);
          await this.#drain(pipeline, target, webhook, signal);
        } catch (error) {
          this.errors.set(pipeline, redact(messageOf(error), plan?.hidden ?? []));
        }
      }
      return this.errors.size === 0;
    });
  }

  async #drain(pipeline: string, target: string, webhook: Webhook, signal?: AbortSignal): Promise<void> {
    const db = tablesOf(this.node.db);
    const oldest = db
      .selectFrom("pipeline_messages")
      .selectAll()
      .where((eb) => eb.and({ pipeline, target }))
      .orderBy("seq")
      .limit(1);
    for (let message = await oldest.executeTakeFirst(); message; message = await oldest.executeTakeFirst()) {
      const status = await this.#post(webhook, message.body, signal);
      // These say that this body will never be taken. Any other refusal may be the URL's or the secret's, and can be put right.
      if ([400, 413, 422].includes(status))
        this.node.log.error({ pipeline, target, status }, "a webhook refused a call for good");
      else if (status < 200 || status > 299) throw new Error(`the webhook answered ${status}`);
      await db.deleteFrom("pipeline_messages").where("seq", "=", message.seq).execute();
    }
  }

  async #post({ url, secret }: Webhook, text: string, signal?: AbortSignal): Promise<number> {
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
