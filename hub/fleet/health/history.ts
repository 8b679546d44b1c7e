// What a spoke's health needs of its past. One look at the hub's tables cannot tell that something grows or is stuck.

import { type Ranges, subtract } from "../../../protocol/ranges.js";
import { type Job, untilAborted } from "../../../src/platform/items.js";
import type { BaseNode } from "../../../src/platform/module.js";
import type { State } from "../../../src/platform/state/state.js";
import type { Db } from "../../records/db.js";
import { firstMissing } from "../../records/gaps.js";
import { entryPages } from "../../records/ledger/entries.js";
import { isCurrentEpoch, listEpochs } from "../../records/ledger/epochs.js";
import type { SpokeView } from "../registry/module.js";
import { alertTables } from "./schema.js";
import type { AlertSettings } from "./settings.js";

export interface LastRun {
  pipeline: string;
  epoch: string;
  seq: number;
  /** Set if it failed. */
  failure?: { run: string; error: string };
}

export interface History {
  /** The last sample of a backlog that has not been empty since. */
  backlog?: { size: number; at: number; growing: boolean };
  /** The first ledger entry that the hub waits for, or waits for the artifact of. */
  awaited?: { seq: number; since: number };
  runs?: LastRun[];
  /** By epoch, the entries that have been searched for runs. */
  searched?: Record<string, Ranges>;
}

const pipelinesKept = 200;

export const backlogOf = (spoke: SpokeView): number => spoke.missing + spoke.unseen_entries;

export async function historiesOf(db: State): Promise<Map<string, History>> {
  const rows = await alertTables(db).selectFrom("spoke_histories").selectAll().execute();
  return new Map(rows.map((row) => [row.spoke_id, JSON.parse(row.history)]));
}

/** A backlog that stands still keeps its verdict, so that it does not flap between two drives. */
function sampleBacklog(last: History["backlog"], size: number, now: number, windowMs: number): History["backlog"] {
  if (size === 0) return undefined;
  if (!last) return { size, at: now, growing: false };
  if (size === last.size || now - last.at < windowMs) return last;
  return { size, at: now, growing: size > last.size };
}

async function* runsIn(db: Db, spoke: string, epoch: string, ranges: Ranges): AsyncGenerator<LastRun> {
  for await (const page of entryPages(db, { spoke, epoch }, ["run", "deploy", "retired"], ranges)) {
    for (const { seq, entry } of page) {
      // A pipeline that was taken off will have no good run to end its failure.
      if (entry.kind === "deploy" && entry.outcome === "removed")
        yield { pipeline: entry.name.slice(0, 128), epoch, seq };
      if (entry.kind === "retired") yield { pipeline: entry.pipeline.slice(0, 128), epoch, seq };
      if (entry.kind !== "run") continue;
      const { id, pipeline, status, error = "", part_of, trigger } = entry.run;
      if (status === "cancelled" || trigger === "rerun" || part_of !== undefined) continue;
      const failure = status === "failed" ? { run: id.slice(0, 64), error: error.slice(0, 300) } : undefined;
      yield { pipeline: pipeline.slice(0, 128), epoch, seq, failure };
    }
  }
}

async function searchRuns(db: Db, spoke: string, before: History, held: Record<string, Ranges>): Promise<LastRun[]> {
  const latest = new Map(before.runs?.map((run) => [run.pipeline, run]));
  for (const [epoch, entries] of Object.entries(held)) {
    for await (const run of runsIn(db, spoke, epoch, subtract(entries, before.searched?.[epoch] ?? []))) {
      const known = latest.get(run.pipeline);
      // A late drive brings older runs.
      if (known?.epoch === epoch && known.seq > run.seq) continue;
      latest.delete(run.pipeline);
      latest.set(run.pipeline, run);
    }
  }
  return [...latest.values()].slice(-pipelinesKept);
}

/** By spoke, the entries of its current epochs that the hub has, and the first one that it waits for. */
async function ledgersOf(db: Db): Promise<Map<string, { held: Record<string, Ranges>; awaited: number }>> {
  const missing = await firstMissing(db);
  const ledgers = new Map(missing.map(({ spoke_id, seq }) => [spoke_id, { held: {}, awaited: seq }]));
  const epochs = (await listEpochs(db)).filter(isCurrentEpoch).sort((a, b) => (a.epoch < b.epoch ? -1 : 1));
  for (const { spoke, epoch, holes, held: own } of epochs) {
    const { held = {}, awaited = Infinity } = ledgers.get(spoke) ?? {};
    ledgers.set(spoke, {
      held: { ...held, [epoch]: own.entries },
      awaited: Math.min(awaited, holes[0]?.[0] ?? Infinity),
    });
  }
  return ledgers;
}

const checking: Job = {
  does: "check the health of",
  limitMs: 60_000,
  retryMs: [60_000, 3_600_000],
  remedy: "Its alerts about runs and backlog are late meanwhile. Run `hubward verify`.",
};

/** Brings each spoke's history up to now. It writes only those that have changed. */
export async function updateHistories(node: BaseNode, spokes: SpokeView[], settings: AlertSettings): Promise<void> {
  const now = node.system.clock.now();
  const [histories, ledgers] = [await historiesOf(node.db), await ledgersOf(node.db)];
  const changed: { spoke_id: string; history: string }[] = [];
  const update = async (spoke: SpokeView): Promise<void> => {
    const before = histories.get(spoke.spoke_id) ?? {};
    const { held = {}, awaited: seq = Infinity } = ledgers.get(spoke.spoke_id) ?? {};
    const history = JSON.stringify({
      backlog: sampleBacklog(before.backlog, backlogOf(spoke), now, settings.backlog_window),
      awaited: seq === Infinity ? undefined : before.awaited?.seq === seq ? before.awaited : { seq, since: now },
      runs: await searchRuns(node.db, spoke.spoke_id, before, held),
      searched: held,
    } satisfies History);
    if (history !== JSON.stringify(before)) changed.push({ spoke_id: spoke.spoke_id, history });
  };
  const round = node.loops.items.round(checking);
  for (const spoke of spokes) {
    await round.attempt({ name: spoke.spoke_id }, (signal) => untilAborted(signal, update(spoke)));
    // SQLite answers without yielding, and deliveries must not wait for a whole fleet's ledgers.
    if (changed.length % 50 === 49) await new Promise(setImmediate);
  }
  await round.end();
  if (changed.length === 0) return;
  await node.db.transaction().execute(async (trx) => {
    for (const row of changed) {
      await alertTables(trx)
        .insertInto("spoke_histories")
        .values(row)
        .onConflict((conflict) => conflict.column("spoke_id").doUpdateSet({ history: row.history }))
        .execute();
    }
  });
}
