// A spoke asks whether its slow upload is still moving, and the question may reach another replica than the upload.
import { Fault } from "../../protocol/fault.js";
import type { State } from "../../src/platform/state/state.js";
import { type Clock, ticks } from "../../src/platform/system/clock.js";
import { replicaTables } from "./schema.js";

const noteEveryMs = 2000;
const forgetAfterMs = 3_600_000;

/** Lets other replicas see `reception.activity` until `work` ends. An upload that ends quickly costs nothing. */
export async function showActivity<T>(
  db: State,
  clock: Clock,
  { spoke: spoke_id, nonce }: { spoke: string; nonce: string },
  reception: { activity: number },
  work: Promise<T>,
): Promise<T> {
  const tables = replicaTables(db);
  const ended = new AbortController();
  async function note(): Promise<void> {
    let noted: number | undefined;
    for await (const _ of ticks(clock, noteEveryMs, ended.signal)) {
      const news = { activity: reception.activity, noted_at: clock.now() };
      const insert = tables
        .insertInto("receptions")
        .values({ spoke_id, nonce, ...news })
        .onConflict((conflict) => conflict.columns(["spoke_id", "nonce"]).doUpdateSet(news));
      if (news.activity !== noted) await insert.execute().catch(Fault.from);
      noted = news.activity;
    }
    if (noted === undefined) return;
    // Old rows are those of a replica that was killed.
    const own = tables.deleteFrom("receptions").where("spoke_id", "=", spoke_id);
    const over = own.where((row) => row("nonce", "=", nonce).or("noted_at", "<", clock.now() - forgetAfterMs));
    await over.execute().catch(Fault.from);
  }
  const noting = note();
  try {
    return await work;
  } finally {
    ended.abort();
    await noting;
  }
}

export async function activityShown(db: State, spoke: string): Promise<Record<string, number> | undefined> {
  const rows = await replicaTables(db).selectFrom("receptions").selectAll().where("spoke_id", "=", spoke).execute();
  return rows.length === 0 ? undefined : Object.fromEntries(rows.map((row) => [row.nonce, row.activity]));
}
