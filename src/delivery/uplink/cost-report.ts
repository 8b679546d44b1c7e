import { z } from "zod";
import { type Vitals, vitalsLimits } from "../../../protocol/notices.js";
import type { BaseNode } from "../../platform/module.js";
import { Fact } from "../fact.js";
import { shortened } from "../link/bill.js";
import type { Links } from "../link/links.js";

/** What the hub has been told: which budget is spent, and the bill's time and data bytes. */
const told = z.object({ spent: z.string(), at: z.number(), bytes: z.number() });
type Told = z.infer<typeof told>;
const toldFact = new Fact("costs_told", told);

const billEveryMs = { withNewData: 3_600_000, idle: 12 * 3_600_000 };
/** Growth beside which a contact of its own is a trifle. */
const notableBytes = 128 << 10;

/** Keeps the hub told of what the links cost, at next to no cost to them. */
export class CostReport {
  #isBillGoing = false;

  private constructor(
    private readonly node: BaseNode,
    public links: Links,
    private told: Told,
  ) {}

  static async open(node: BaseNode, links: Links): Promise<CostReport> {
    return new CostReport(node, links, (await toldFact.read(node.db)) ?? { spent: "", at: 0, bytes: 0 });
  }

  get vitals(): Pick<Vitals, "budget" | "bill" | "quiet_ms"> {
    const { links, node } = this;
    const dearest = (): NonNullable<Vitals["bill"]> => ({
      as_of: new Date(node.system.clock.now()).toISOString(),
      links: links.bills
        .filter(({ bytes }) => bytes > 0)
        .sort(
          (a, b) => Number(b.budget_bytes !== undefined) - Number(a.budget_bytes !== undefined) || b.bytes - a.bytes,
        )
        .slice(0, vitalsLimits.links)
        .map((bill) => shortened(bill)),
    });
    const quiet_ms = Math.max(...links.named.map(({ policy }) => policy.quietMs ?? 0)) || undefined;
    return { budget: links.tightestBudget, bill: this.#isBillGoing ? dearest() : undefined, quiet_ms };
  }

  /** A budget has run out, and the hub does not know. */
  get hasSpentNews(): boolean {
    const { spent } = this.#current();
    return spent !== "" && spent !== this.told.spent;
  }

  /** The hub has no bill with data in it, or one that is far out. */
  get isBillWorthContact(): boolean {
    const { bytes } = this.#current();
    return this.told.bytes === 0 ? bytes > 0 : bytes > 2 * this.told.bytes + notableBytes;
  }

  /** Runs a pass whose first request carries what is due. `pass` returns whether the hub heard it. */
  async during(pass: () => Promise<boolean>): Promise<void> {
    const now = this.#current();
    const everyMs = now.bytes === this.told.bytes || now.bytes === 0 ? billEveryMs.idle : billEveryMs.withNewData;
    const isOld = this.told.bytes > 0 && Math.abs(now.at - this.told.at) >= everyMs;
    const withBill = isOld || this.isBillWorthContact || (this.hasSpentNews && now.bytes > 0);
    this.#isBillGoing = withBill;
    const isHeard = await pass().finally(() => {
      this.#isBillGoing = false;
    });
    if (!isHeard || (!withBill && now.spent === this.told.spent)) return;
    // A new month starts from nothing, and its bills must go on by the clock.
    this.told = withBill
      ? { ...now, bytes: now.bytes || Math.min(1, this.told.bytes) }
      : { ...this.told, spent: now.spent };
    await toldFact.write(this.node.db, this.told).catch((err: unknown) => {
      this.node.log.error({ err }, "cannot note what the hub has been told");
    });
  }

  #current(): Told {
    const spent = this.links.named.flatMap(({ name, spent }) => (spent ? `${name} ${spent.endsAt}` : [])).join();
    const tables = this.links.meters.flatMap(({ used }) => used.tables);
    return { spent, at: this.node.system.clock.now(), bytes: tables.reduce((sum, [, bytes]) => sum + bytes, 0) };
  }
}
