import type { RawBuilder } from "kysely";
import { sql } from "kysely";
import type { RunRecord } from "../../../protocol/ledger.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { declaredView } from "../views.js";

export const runOf = ({ entry }: { entry: string | null }): string | undefined => JSON.parse(entry ?? "{}").run;

/** A search for a JSON string that SQLite and PostgreSQL both have. */
const mentions = (column: string, value: string): RawBuilder<boolean> =>
  sql`replace(${sql.ref(column)}, ${JSON.stringify(value)}, '') != ${sql.ref(column)}`;

export interface LedgerRun {
  spoke_id: string;
  epoch: string;
  seq: number;
  run: RunRecord;
}

/** A run's ledger entry. `near` is an artifact of the run: the entry is close by, and is wanted from that epoch. */
export async function findRun(db: Db, id: string, near?: Omit<LedgerRun, "run">): Promise<LedgerRun | undefined> {
  const entries = recordTables(db)
    .selectFrom("entries")
    .select(["spoke_id", "epoch", "seq", "text"])
    .where("kind", "=", "run")
    .where(mentions("text", id));
  const inEpoch = near && entries.where("spoke_id", "=", near.spoke_id).where("epoch", "=", near.epoch);
  const queries = near && inEpoch ? [inEpoch.where("seq", ">", near.seq).orderBy("seq").limit(1), inEpoch] : [entries];
  for (const query of queries) {
    for (const { text, ...place } of await query.execute()) {
      const { run } = JSON.parse(text);
      if (run.id === id) return { ...place, run };
    }
  }
  return undefined;
}

export type SpokeRun = RunRecord & { spoke: string; finished_at: number };

/** Each run once, although a fork repeats it under another epoch. */
export async function* runPages(db: Db): AsyncGenerator<SpokeRun[]> {
  let after = { spoke_id: "", epoch: "", seq: 0 };
  let seen = new Set<string>();
  for (;;) {
    const page = await recordTables(db)
      .selectFrom("entries")
      .select(["spoke_id", "epoch", "seq", "text"])
      .where(sql<boolean>`(spoke_id, epoch, seq) > (${after.spoke_id}, ${after.epoch}, ${after.seq})`)
      .where("kind", "=", "run")
      .orderBy(sql`spoke_id, epoch, seq`)
      .limit(2000)
      .execute();
    if (page.length === 0) return;
    const runs: SpokeRun[] = [];
    for (const row of page) {
      if (row.spoke_id !== after.spoke_id) seen = new Set();
      after = row;
      const { at, run }: { at: number; run: RunRecord } = JSON.parse(row.text);
      if (!seen.has(run.id)) runs.push({ ...run, spoke: row.spoke_id, finished_at: at });
      seen.add(run.id);
    }
    yield runs;
  }
}

/** The artifacts whose entries name a run. */
export async function artifactsOfRun(db: Db, run: string): Promise<{ id: number; spoke_id: string }[]> {
  const declared = recordTables(db)
    .selectFrom(declaredView)
    .select(["id", "spoke_id", "entry"])
    .where("entry", "is not", null);
  const rows = await declared.where(mentions("entry", run)).execute();
  return rows.filter((row) => runOf(row) === run);
}
