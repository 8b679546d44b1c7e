import type { RunRecord } from "../../../protocol/ledger.js";
import { everything, type Range, union } from "../../../protocol/ranges.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { isOnPaths } from "../stored-form.js";
import { entryPages } from "./entries.js";
import { type EpochName, listEpochs } from "./epochs.js";
import { contains, runTag } from "./packs.js";

export const runOf = ({ entry }: { entry: string | null }): string | undefined => JSON.parse(entry ?? "{}").run;

export interface LedgerRun {
  spoke_id: string;
  epoch: string;
  seq: number;
  run: RunRecord;
}

export type SpokeRun = RunRecord & { spoke: string; finished_at: number };

/** The stretches of the ledgers, or of one, that may mention a run. */
async function placesOf(db: Db, run: string, within?: EpochName): Promise<(EpochName & { seqs: Range[] })[]> {
  const key = within ? { spoke_id: within.spoke, epoch: within.epoch } : {};
  // In this order, an entry that is folded meanwhile is not missed.
  const loose = await recordTables(db)
    .selectFrom("entries")
    .select(["spoke_id", "epoch", "seq as first", "seq as last"])
    .where((row) => row.and(key))
    .where(contains("text", JSON.stringify(run)))
    .execute();
  const packs = await recordTables(db)
    .selectFrom("entry_packs")
    .select(["spoke_id", "epoch", "first", "last"])
    .where((row) => row.and(key))
    .where(contains("runs", runTag(run)))
    .execute();
  const chains = new Map<string, EpochName & { seqs: Range[] }>();
  for (const { spoke_id: spoke, epoch, first, last } of [...loose, ...packs]) {
    const chain = chains.get(epoch + spoke) ?? { spoke, epoch, seqs: [] };
    chains.set(epoch + spoke, chain);
    chain.seqs.push([first, last]);
  }
  return [...chains.values()].map((chain) => ({ ...chain, seqs: union(chain.seqs) }));
}

/** A run's entries: one, or more after a fork. */
async function* entriesOfRun(db: Db, id: string, within?: EpochName): AsyncGenerator<LedgerRun & { at: number }> {
  for (const place of await placesOf(db, id, within)) {
    for await (const page of entryPages(db, place, ["run"], place.seqs)) {
      for (const { seq, entry } of page.filter(({ entry }) => entry.run.id === id)) {
        yield { spoke_id: place.spoke, epoch: place.epoch, seq, run: entry.run, at: entry.at };
      }
    }
  }
}

/** A run's ledger entry. `near` is an artifact of the run, and the entry is wanted from that epoch. */
export async function findRun(db: Db, id: string, near?: Omit<LedgerRun, "run">): Promise<LedgerRun | undefined> {
  let found: LedgerRun | undefined;
  for await (const entry of entriesOfRun(db, id, near && { spoke: near.spoke_id, epoch: near.epoch })) {
    if (entry.seq > (near?.seq ?? 0)) return entry;
    found ??= entry;
  }
  return found;
}

/** Each run once, although a fork repeats it under another epoch. */
export async function* runPages(db: Db, only: { spokes?: string[]; runs?: string[] } = {}): AsyncGenerator<SpokeRun[]> {
  if (only.runs) {
    for (const id of only.runs) {
      const bySpoke = new Map<string, SpokeRun>();
      for await (const { run, spoke_id: spoke, at } of entriesOfRun(db, id)) {
        bySpoke.set(spoke, { ...run, spoke, finished_at: at });
      }
      yield [...bySpoke.values()];
    }
    return;
  }
  const epochs = await listEpochs(db);
  for (const spoke of only.spokes ?? [...new Set(epochs.map((chain) => chain.spoke))].sort()) {
    const seen = new Set<string>();
    for (const chain of epochs.filter((one) => one.spoke === spoke)) {
      for await (const page of entryPages(db, chain, ["run"], everything)) {
        const fresh = page.filter(({ entry }) => !seen.has(entry.run.id) && seen.add(entry.run.id));
        yield fresh.map(({ entry }) => ({ ...entry.run, spoke, finished_at: entry.at }));
      }
    }
  }
}

/** The artifacts whose entries name a run. */
export async function artifactsOfRun(db: Db, run: string): Promise<{ id: number; spoke_id: string }[]> {
  const found: { id: number; spoke_id: string }[] = [];
  for (const place of await placesOf(db, run)) {
    for await (const page of entryPages(db, place, ["artifact"], place.seqs)) {
      const own = page.filter(({ entry }) => entry.run === run);
      const seqs = new Set<number | null>(own.map(({ seq }) => seq));
      const rows = await recordTables(db)
        .selectFrom("artifacts")
        .select(["id", "spoke_id", "seq"])
        .where((row) => row.and({ spoke_id: place.spoke, epoch: place.epoch }))
        .where(isOnPaths(own.map(({ entry }) => entry.path)))
        .execute();
      found.push(...rows.filter(({ seq }) => seqs.has(seq)));
    }
  }
  return found;
}
