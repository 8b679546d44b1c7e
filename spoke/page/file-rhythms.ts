import { sql } from "kysely";
import { tableOf } from "../../protocol/names.js";
import type { Outbox } from "../../src/delivery/outbox.js";
import { tablePath } from "../../src/delivery/waits.js";
import type { Pulse } from "../../src/platform/pulse.js";
import { Mutex } from "../../src/platform/system/mutex.js";

export type Rhythm = Partial<Pick<Pulse, "lastAt" | "usualMs">>;

/** Files that were made within this time count once. */
export const togetherMs = 10_000;

export interface TableFiles extends Rhythm {
  lastAt: number;
  /** Where they are under `data/`, with a closing slash. */
  folder: string;
  /** The newest one's place in the outbox. */
  seq: number;
}

/** By table, when its files were made. This outlasts a restart. Each row of the outbox is read only once. */
export class FileRhythms {
  readonly #tables = new Map<string, { first: number; last: number; times: number; folder: string; seq: number }>();
  readonly #looks = new Mutex();
  #lastSeq = 0;

  constructor(private readonly outbox: Outbox) {}

  async get(): Promise<Map<string, TableFiles>> {
    await this.#looks.run(() => this.#readNew());
    return new Map(
      [...this.#tables].map(([table, { first, last, times, folder, seq }]) => [
        table,
        { folder, seq, lastAt: last, usualMs: times > 2 ? (last - first) / (times - 1) : undefined },
      ]),
    );
  }

  async #readNew(): Promise<void> {
    const rows = await this.outbox.db
      .selectFrom("outbox")
      .select(({ fn }) => [
        tablePath.as("example"),
        fn.min("created_at").as("first"),
        fn.max("created_at").as("last"),
        fn.max("seq").as("seq"),
        sql<number>`count(distinct cast(created_at / ${sql.lit(togetherMs)} as integer))`.as("times"),
      ])
      .where("seq", ">", this.#lastSeq)
      .groupBy("example")
      .execute();
    for (const { example, first, last, seq, times } of rows) {
      this.#lastSeq = Math.max(this.#lastSeq, seq);
      const table = tableOf(example);
      if (!table) continue;
      const old = this.#tables.get(table);
      const isTogether = old && Math.floor(old.last / togetherMs) === Math.floor(first / togetherMs);
      this.#tables.set(table, {
        folder: example.slice(0, example.lastIndexOf("/") + 1),
        seq,
        first: Math.min(first, old?.first ?? first),
        last: Math.max(last, old?.last ?? last),
        times: (old?.times ?? 0) + times - (isTogether ? 1 : 0),
      });
    }
  }
}
