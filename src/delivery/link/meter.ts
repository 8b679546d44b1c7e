import { z } from "zod";
import { tableOf } from "../../../protocol/names.js";
import type { BaseNode } from "../../platform/module.js";
import { withoutSync } from "../../platform/state/state.js";
import { Fact } from "../fact.js";

const usage = z.object({
  day: z.string(),
  day_bytes: z.number(),
  month_bytes: z.number(),
  /** When this month's count began, if that was after the month did. */
  since: z.number().optional(),
  /** This month's dearest tables, and what all the rest cost. */
  tables: z.array(z.tuple([z.string(), z.number()])).default([]),
  other_bytes: z.number().default(0),
});
export type Usage = z.infer<typeof usage>;

/** The most that a kill can leave uncounted. */
const saveEveryBytes = { metered: 32 << 10, free: 1 << 20 };
const saveEveryMs = 3_600_000;
/** Twice as many are counted, so that a table which starts late can climb in among them. */
const namedTables = 50;

/** An artifact's table, or else its top folder. A relay's parcels count under the spoke that they are from. */
function tableToCharge(path: string): string {
  return tableOf(path) ?? /^(relay\/[^/]+|[^/]+)\//.exec(path)?.[0] ?? "/";
}

/** Counts a link's bytes, both ways: by UTC day and month, and within the month by table. */
export class Meter {
  /** Whether a budget depends on it. */
  isMetered = false;
  #unsaved = 0;
  #hasCharges = false;
  #savedAt: number;

  private constructor(
    private readonly node: BaseNode,
    readonly link: string,
    private readonly fact: Fact<Usage>,
    private usage: Usage,
  ) {
    this.#savedAt = node.system.clock.elapsed();
  }

  static async open(node: BaseNode, link: string): Promise<Meter> {
    const fact = new Fact(`budget:${link}`, usage);
    const none = { day: "", day_bytes: 0, month_bytes: 0, tables: [], other_bytes: 0 };
    return new Meter(node, link, fact, (await fact.read(node.db)) ?? none);
  }

  get used(): Usage {
    const now = this.node.system.clock.now();
    const day = new Date(now).toISOString().slice(0, 10);
    if (day.slice(0, 7) !== this.usage.day.slice(0, 7)) {
      const since = this.usage.day === "" ? now : undefined;
      this.usage = { day, day_bytes: 0, month_bytes: 0, since, tables: [], other_bytes: 0 };
    } else if (day !== this.usage.day) this.usage = { ...this.usage, day, day_bytes: 0 };
    return this.usage;
  }

  count(bytes: number): void {
    this.used.day_bytes += bytes;
    this.used.month_bytes += bytes;
    this.#unsaved += bytes;
    if (this.isMetered && this.#unsaved >= saveEveryBytes.metered) void this.save();
  }

  /** Says whose some counted bytes were. They are shared among the artifacts by weight. */
  charge(bytes: number, artifacts: { path: string; weight: number }[]): void {
    const { used } = this;
    const total = artifacts.reduce((sum, { weight }) => sum + weight, 0);
    if (total === 0) return;
    const tables = new Map(used.tables);
    for (const { path, weight } of artifacts) {
      const table = tableToCharge(path);
      tables.set(table, (tables.get(table) ?? 0) + (bytes * weight) / total);
    }
    used.tables = [...tables].map(([table, sum]) => [table, Math.floor(sum)]);
    used.tables.sort((a, b) => b[1] - a[1]);
    if (used.tables.length > 2 * namedTables) {
      for (const [, sum] of used.tables.splice(namedTables)) used.other_bytes += sum;
    }
    this.#hasCharges = true;
  }

  /** A budget must hold across kills. Without one, the count is not worth a write to the flash for each request. */
  async afterRequest(): Promise<void> {
    const isOld = this.node.system.clock.elapsed() - this.#savedAt >= saveEveryMs;
    if (this.isMetered || isOld || this.#unsaved >= saveEveryBytes.free) await this.save("with the receipt");
  }

  /** A full disk must not stop the sync that would free it, so a failure is only logged. */
  async save(durable: "now" | "with the receipt" = "now"): Promise<void> {
    if (this.#unsaved === 0 && !this.#hasCharges) return;
    this.#unsaved = 0;
    this.#hasCharges = false;
    this.#savedAt = this.node.system.clock.elapsed();
    const { db } = this.node;
    const saving =
      durable === "now" ? this.fact.write(db, this.usage) : withoutSync(db, (trx) => this.fact.write(trx, this.usage));
    await saving.catch((err: unknown) => {
      this.node.log.error({ err, link: this.link }, "cannot save a link's byte count");
    });
  }
}
