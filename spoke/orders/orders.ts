import { z } from "zod";
import { sha256 } from "../../protocol/crypto.js";
import type { Order } from "../../protocol/deploy.js";
import { order } from "../../protocol/deploy.js";
import { Fault } from "../../protocol/fault.js";
import { Fact } from "../../src/delivery/fact.js";
import type { PriorityRules } from "../../src/delivery/priorities.js";
import { parseRules } from "../../src/delivery/priorities.js";
import { badPipeline } from "../../src/pipeline/definition/plan.js";
import type { Definitions } from "../../src/pipeline/runs/definitions.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { SpokeNode } from "../node.js";
import type { deployedPart } from "./deployed.js";

/** The last order taken under a name, and the one in force, which differ after a refusal. */
const orderState = z.object({
  last: order,
  error: z.string().optional(),
  running: order.extend({ text: z.string(), digest: z.string() }).optional(),
  /** Why the version in force cannot run for now, as after a change to the device's settings. */
  stopped: z.string().optional(),
});
type OrderState = z.infer<typeof orderState>;

const longestError = 2000;
const ordersFact = new Fact("deployed", z.array(orderState));

/** Takes the hub's orders. Each is applied whole, with its ledger entry, or leaves the last good version running. */
export class Orders {
  readonly #mutex = new Mutex();

  private constructor(
    private readonly node: SpokeNode,
    private readonly definitions: Definitions,
    private readonly enabled: boolean,
    public all: OrderState[],
    /** The pipelines in force, which `Definitions` reads. */
    private readonly texts: Map<string, string>,
  ) {
    this.#publish();
  }

  static async open(
    node: SpokeNode,
    definitions: Definitions,
    { enabled, texts }: (typeof deployedPart)["value"],
  ): Promise<Orders> {
    const orders = new Orders(node, definitions, enabled, (await ordersFact.read(node.db)) ?? [], texts);
    await node.db.transaction().execute((trx) => node.prioritize(trx, orders.#rules(orders.all)));
    return orders;
  }

  take(given: Order): Promise<void> {
    return this.#mutex.run(async () => {
      const before = this.all.find(({ last }) => last.name === given.name);
      if (!before || given.serial > before.last.serial) await this.#apply(await this.#judge(given, before));
      else if (given.serial < before.last.serial) await this.#record(given, before, "outdated");
    });
  }

  /** Tries refused orders again, since the device's settings or secrets may have changed. */
  retry(): Promise<void> {
    return this.#mutex.run(() => this.#retry());
  }

  /** Tells the hub of each version in force that can no longer run, or can again. */
  review(): Promise<void> {
    return this.#mutex.run(async () => {
      for (const before of this.all) {
        const stopped = before.running && (await this.#whyStopped(before.running));
        if (stopped !== before.stopped) await this.#record(before.last, { ...before, stopped });
      }
    });
  }

  async #retry(naming = ""): Promise<void> {
    for (const { name } of this.all.map(({ last }) => last)) {
      const before = this.all.find(({ last }) => last.name === name);
      if (before?.error === undefined || !before.last.text?.includes(naming)) continue;
      const after = await this.#judge(before.last, before);
      if (after.error === undefined) await this.#apply(after);
    }
  }

  async #apply(after: OrderState): Promise<void> {
    await this.#record(after.last, after);
    // Another may have been refused only because it runs after this one, which had not come yet.
    if (after.error === undefined) await this.#retry(after.last.name);
  }

  async #judge(last: Order, before: OrderState | undefined): Promise<OrderState> {
    const { text } = last;
    if (text === undefined) return { last };
    try {
      return { last, running: { ...last, text, digest: await this.#digestOf(last, text) } };
    } catch (error) {
      // A failure that may pass is no verdict, and the order comes again.
      if (!(error instanceof Fault) || error.retryable) throw error;
      return { ...before, last, error: error.message.slice(0, longestError) };
    }
  }

  /** Why the device has no place for it, whatever it says. */
  #objectionTo({ name, kind }: Order): string | undefined {
    if (!this.enabled) return "The device takes no deploys: deploy.enabled is false.";
    const isTaken = kind === "pipeline" && this.definitions.hasFile(name);
    return isTaken ? `The device has a pipeline of its own called ${name}.` : undefined;
  }

  async #whyStopped(running: Order): Promise<string | undefined> {
    const objection = this.#objectionTo(running);
    if (objection || running.kind === "rules") return objection;
    const { good, problems } = await this.definitions.entry(running.name);
    return good ? undefined : badPipeline(problems).message.slice(0, longestError);
  }

  /** Throws what is wrong with it. */
  async #digestOf(given: Order, text: string): Promise<string> {
    const { name, kind } = given;
    const objection = this.#objectionTo(given);
    if (objection) throw new Fault("forbidden", "not_allowed", objection, "");
    if (kind === "rules") return sha256(JSON.stringify(parseRules(name, text)));
    const { definitions } = this;
    await definitions.all();
    const { plan, problems } = await definitions.examine(name, text, false, true);
    if (!plan) throw badPipeline(problems);
    return plan.digest;
  }

  async #record({ name, serial, version }: Order, after: OrderState, given?: "outdated"): Promise<void> {
    const { db, ledger, outbox, system, log } = this.node;
    const error = given ? undefined : (after.error ?? after.stopped);
    const outcome = given ?? (error !== undefined ? "refused" : after.running ? "applied" : "removed");
    const live = after.stopped === undefined ? after.running : undefined;
    const running = live && { version: live.version, digest: live.digest };
    const all = [...this.all.filter(({ last }) => last.name !== name), after].sort((a, b) =>
      a.last.name < b.last.name ? -1 : 1,
    );
    await db.transaction().execute(async (trx) => {
      await ledger.append(trx, [
        { kind: "deploy", at: system.clock.now(), name, serial, version, outcome, error, running },
      ]);
      await ordersFact.write(trx, all);
      await this.node.prioritize(trx, this.#rules(all));
    });
    this.all = all;
    this.#publish();
    log[error ? "warn" : "info"]({ name, version, outcome, error }, "took an order from the hub");
    outbox.events.emit("work");
  }

  #inForce(all: OrderState[], kind: Order["kind"]): NonNullable<OrderState["running"]>[] {
    return all.flatMap(({ running }) => (this.enabled && running?.kind === kind ? running : []));
  }

  #rules(all: OrderState[]): PriorityRules {
    return this.#inForce(all, "rules").flatMap(({ name, text }) => parseRules(name, text));
  }

  #publish(): void {
    this.texts.clear();
    for (const { name, text } of this.#inForce(this.all, "pipeline")) this.texts.set(name, text);
  }
}
