import { z } from "zod";
import type { BaseNode } from "../../platform/module.js";
import { Fact } from "../fact.js";
import type { LinkSettings } from "./settings.js";

const usage = z.object({ day: z.string(), day_bytes: z.number(), month_bytes: z.number() });
type Usage = z.infer<typeof usage>;
/** The most that a kill can leave uncounted. */
const saveEveryBytes = 32 << 10;

/** A link's bytes, both ways, by UTC day and month. */
export class Budget {
  #unsaved = 0;

  private constructor(
    private readonly node: BaseNode,
    private readonly limits: LinkSettings,
    private readonly fact: Fact<Usage>,
    private usage: Usage,
  ) {}

  static async open(node: BaseNode, limits: LinkSettings): Promise<Budget> {
    const fact = new Fact(`budget:${limits.name}`, usage);
    return new Budget(node, limits, fact, (await fact.read(node.db)) ?? { day: "", day_bytes: 0, month_bytes: 0 });
  }

  get used(): Usage {
    const day = new Date(this.node.system.clock.now()).toISOString().slice(0, 10);
    if (day !== this.usage.day) {
      const sameMonth = day.slice(0, 7) === this.usage.day.slice(0, 7);
      this.usage = { day, day_bytes: 0, month_bytes: sameMonth ? this.usage.month_bytes : 0 };
    }
    return this.usage;
  }

  /** What is left of the tighter budget, and which that is. */
  get left(): { bytes: number; period: "daily" | "monthly" } {
    const { daily_budget = Number.POSITIVE_INFINITY, monthly_budget = Number.POSITIVE_INFINITY } = this.limits;
    const [daily, monthly] = [daily_budget - this.used.day_bytes, monthly_budget - this.used.month_bytes];
    return monthly <= daily ? { bytes: monthly, period: "monthly" } : { bytes: daily, period: "daily" };
  }

  count(bytes: number): void {
    this.used.day_bytes += bytes;
    this.used.month_bytes += bytes;
    this.#unsaved += bytes;
    if (this.#unsaved >= saveEveryBytes) void this.save();
  }

  /** A full disk must not stop the sync that would free it, so a failure is only logged. */
  async save(): Promise<void> {
    if (this.#unsaved === 0) return;
    this.#unsaved = 0;
    await this.fact.write(this.node.db, this.usage).catch((err: unknown) => {
      this.node.log.error({ err, link: this.limits.name }, "cannot save a link's byte count");
    });
  }
}
