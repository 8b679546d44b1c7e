import { z } from "zod";
import type { OrderReport } from "../../protocol/ledger.js";
import { type Order, order } from "../../protocol/orders.js";
import { Fact } from "../../src/delivery/fact.js";
import type { State } from "../../src/platform/state/state.js";
import type { SpokeNode } from "../node.js";

export const runningOrder = order.extend({ text: z.string(), digest: z.string() });

/** The last order taken under a name, and the one in force, which differ after a refusal. */
const orderState = z.object({
  last: order,
  /** `last` has no outcome yet: it waits for its files or for another order, or is being done. */
  pending: z.boolean().optional(),
  error: z.string().optional(),
  /** `last` was tried and undone, so it is not tried again. */
  reverted: z.boolean().optional(),
  running: runningOrder.optional(),
  /** Why the version in force cannot run for now, as after a change to the device's settings. */
  stopped: z.string().optional(),
  /** The ledger's epoch when this was written. */
  epoch: z.string().optional(),
});
export type OrderState = z.infer<typeof orderState>;
type Said = Pick<OrderReport, "outcome" | "error" | "reverted" | "running" | "detail" | "result">;

const longestText = 2000;
const ordersFact = new Fact("deployed", z.array(orderState));

/** Every name's last order and what became of it, in the order that they came. It is what makes each apply once. */
export class Book {
  constructor(private readonly node: SpokeNode) {}

  async all(db: State = this.node.db): Promise<OrderState[]> {
    return (await ordersFact.read(db)) ?? [];
  }

  async find(name: string, db?: State): Promise<OrderState | undefined> {
    return (await this.all(db)).find(({ last }) => last.name === name);
  }

  /** Returns the whole book as it now is. */
  async put(trx: State, state: OrderState): Promise<OrderState[]> {
    const before = await this.all(trx);
    const isSame = ({ last }: OrderState): boolean => last.name === state.last.name;
    const kept = { ...state, epoch: this.node.ledger.epoch, error: state.error?.slice(0, longestText) };
    const all = before.some((one) => isSame(one) && one.last.serial === state.last.serial)
      ? before.map((one) => (isSame(one) ? kept : one))
      : [...before.filter((one) => !isSame(one)), kept];
    await ordersFact.write(trx, all);
    return all;
  }

  /** Tells the hub, through the ledger. */
  async report(trx: State, { name, serial, version }: Order, said: Said): Promise<void> {
    const { ledger, system, log } = this.node;
    const [error, detail] = [said.error, said.detail].map((text) => text?.slice(0, longestText));
    await ledger.append(trx, [
      { kind: "deploy", at: system.clock.now(), name, serial, version, ...said, error, detail },
    ]);
    log[error ? "warn" : "info"]({ name, version, outcome: said.outcome, error }, "took an order from the hub");
  }
}

/** What the ledger is to say of a standing order, or of a removal. */
export function verdictOn({ error: refusal, stopped, running, reverted }: OrderState): Said {
  const error = refusal ?? stopped;
  const live = stopped === undefined ? running : undefined;
  const outcome = error !== undefined ? "refused" : running ? "applied" : "removed";
  return { outcome, error, reverted, running: live && { version: live.version, digest: live.digest } };
}
