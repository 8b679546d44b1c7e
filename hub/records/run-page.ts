import { setImmediate } from "node:timers/promises";
import type { RunRecord } from "../../protocol/ledger.js";
import type { Range } from "../../protocol/ranges.js";
import type { Db } from "./db.js";
import { entryPages, piecesBackwards } from "./ledger/entries.js";
import type { EpochName } from "./ledger/epochs.js";
import { epochsOf } from "./pages.js";

/** A search for something rare reads no more entries than this at once, and says where to go on. */
const mostEntriesRead = 100_000;

export interface RunRequest {
  status?: RunRecord["status"];
  pipeline?: string;
  /** With `before`, where an earlier page ended. */
  epoch?: string;
  before?: number;
  limit: number;
}

export interface RunPage {
  /** `ended` marks a run of an earlier device, or of a ledger that has since forked. */
  runs: { run: RunRecord; ended: boolean }[];
  /** Set if there may be older ones. */
  next?: { epoch: string; before: number };
}

async function runsIn(db: Db, name: EpochName, piece: Range): Promise<{ seq: number; run: RunRecord }[]> {
  const runs = [];
  for await (const page of entryPages(db, name, ["run"], [piece])) {
    runs.push(...page.map(({ seq, entry }) => ({ seq, run: entry.run })));
  }
  return runs.reverse();
}

/** A spoke's runs on every device that it has had, newest first. */
export async function runPage(db: Db, spoke: string, request: RunRequest): Promise<RunPage> {
  const { status, pipeline, limit } = request;
  const isWanted = (run: RunRecord): boolean =>
    run.status === (status ?? run.status) && run.pipeline === (pipeline ?? run.pipeline);
  const epochs = await epochsOf(db, spoke);
  const start = epochs.findIndex(({ epoch }) => epoch === request.epoch);
  const runs: RunPage["runs"] = [];
  let read = 0;
  for (const [at, { epoch, current }] of epochs.entries()) {
    if (at < start) continue;
    const before = (at === start && request.before) || Number.MAX_SAFE_INTEGER;
    for await (const piece of piecesBackwards(db, { spoke, epoch }, [1, before - 1])) {
      if (read >= mostEntriesRead) return { runs, next: { epoch, before: piece[1] + 1 } };
      read += piece[1] - piece[0] + 1;
      let found = (await runsIn(db, { spoke, epoch }, piece)).filter(({ run }) => isWanted(run));
      // A fork repeats entries under the same numbers.
      for (const later of found.length > 0 ? epochs.slice(0, at) : []) {
        const shown = new Set((await runsIn(db, { spoke, epoch: later.epoch }, piece)).map(({ run }) => run.id));
        found = found.filter(({ run }) => !shown.has(run.id));
      }
      for (const { seq, run } of found) {
        if (runs.length === limit) return { runs, next: { epoch, before: seq + 1 } };
        runs.push({ run, ended: !current });
      }
      await setImmediate();
    }
  }
  return { runs };
}
