// Takes in the ledger entries of a rerun. Nothing in them is believed of any spoke but the one that signed them.
import { entry } from "../../../protocol/ledger.js";
import { tableOf } from "../../../protocol/names.js";
import { includes, type Range, type Ranges, subtract, union } from "../../../protocol/ranges.js";
import { type RerunPart, type RerunReport, rerunOfPath, rerunRequest } from "../../../protocol/reruns.js";
import { inChunks, since } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import type { Db } from "../db.js";
import { entryPages, withEntries } from "../ledger/entries.js";
import { runOf } from "../ledger/runs.js";
import { recordTables } from "../schema.js";
import { changeRerun, decideRerun, ensureRerun, rerunPages } from "./reruns.js";
import { type RerunRow, rerunTables } from "./schema.js";

/** A run's entry follows those of its artifacts, and at most this many are looked through for it. */
const runEntryWithin = 5000;

/** One of the artifacts to be replaced that the pipeline did not write. */
async function strangerAmong(db: Db, rerun: RerunRow, pipeline: string): Promise<string | undefined> {
  const pathsByRun = new Map<string, string>();
  const places = new Map<string, Ranges>();
  for await (const { artifacts } of rerunPages(db, rerun, "replaces")) {
    for (const { path, epoch, seq, entry } of await withEntries(db, artifacts)) {
      // The newest entries are sent first, so an old artifact's may not have come.
      if (epoch === null || seq === null) continue;
      const run = runOf({ entry });
      if (run === undefined) return path;
      pathsByRun.set(run, path);
      places.set(epoch, union(places.get(epoch) ?? [], [[seq, seq + runEntryWithin]]));
    }
  }
  for (const [epoch, seqs] of places) {
    for await (const page of entryPages(db, { spoke: rerun.spoke_id, epoch }, ["run"], seqs)) {
      const other = page.find(({ entry: { run } }) => run.pipeline !== pipeline && pathsByRun.has(run.id));
      if (other) return pathsByRun.get(other.entry.run.id);
    }
  }
  return undefined;
}

/** An order is its own acceptance, but only for what it asked. */
async function judge(trx: Db, rerun: RerunRow, report: RerunReport, now: number): Promise<void> {
  if (report.error !== undefined || rerun.accepted !== null) return;
  if (rerun.ordered_by === null) {
    if (report.ordered) await changeRerun(trx, rerun, { objection: "This hub did not order it." });
    return;
  }
  const { pipeline } = rerunRequest.parse(JSON.parse(rerun.request ?? ""));
  const stranger = await strangerAmong(trx, rerun, pipeline);
  if (stranger === undefined) return decideRerun(trx, rerun, true, rerun.ordered_by, now);
  await changeRerun(trx, rerun, { objection: `It would replace ${stranger}, which ${pipeline} did not write.` });
}

export async function recordRerun(trx: Db, spoke_id: string, told: RerunPart, now: number): Promise<void> {
  const { id, part } = told;
  const rerun = await ensureRerun(trx, { spoke_id, id }, now);
  const before: Ranges = JSON.parse(rerun.parts);
  // A fork repeats entries, and nothing may be added to what has been judged.
  if (rerun.is_told || includes(before, part)) return;
  const adds = told.adds.filter((path) => rerunOfPath(path) === id && tableOf(path));
  for (const [role, paths] of [
    ["adds", adds],
    ["replaces", told.replaces],
  ] as const) {
    for (const some of inChunks(paths.map((path) => ({ spoke_id, rerun: id, role, path })))) {
      await rerunTables(trx)
        .insertInto("rerun_paths")
        .values(some)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    }
  }
  const parts = union(before, [[part, part]]);
  const last_part = rerun.last_part ?? (told.report ? part : null);
  const report = rerun.report ?? (told.report ? JSON.stringify(told.report) : null);
  const isTold = last_part !== null && subtract([[0, last_part] as Range], parts).length === 0;
  const tables = new Set([...JSON.parse(rerun.tables), ...adds.map((path) => fold(tableOf(path) ?? ""))]);
  await changeRerun(trx, rerun, {
    request: rerun.request ?? JSON.stringify(rerunRequest.parse(told)),
    parts: JSON.stringify(parts),
    tables: JSON.stringify([...tables]),
    ...{ last_part, report, is_told: Number(isTold), is_due: Number(isTold) },
  });
  if (isTold) await judge(trx, rerun, JSON.parse(report ?? ""), now);
}

/** A 0.1.0 hub stored these entries of newer spokes, and did not act on them. */
export const recordStoredReruns = since("0.2.0", async (db) => {
  const unknown = recordTables(db).selectFrom("entries").select(["spoke_id", "text"]).where("kind", "=", "unknown");
  for (const { spoke_id, text } of await unknown.where("text", "like", '{"kind":"rerun"%').execute()) {
    const read = entry.safeParse(JSON.parse(text)).data;
    if (read?.kind === "rerun") await recordRerun(db, spoke_id, read, read.at);
  }
  const retired = recordTables(db).updateTable("entries").set({ kind: "retired" }).where("kind", "=", "unknown");
  await retired.where("text", "like", '{"kind":"retired"%').execute();
});

/** For rows that one of the hub's own pipelines has made again. It needs nobody's leave. */
export async function recordOwnRerun(
  trx: Db,
  hub: string,
  told: Pick<RerunPart, "id" | "pipeline" | "adds" | "replaces">,
  now: number,
): Promise<void> {
  await decideRerun(trx, await ensureRerun(trx, { spoke_id: hub, id: told.id }, now), true, told.pipeline, now);
  await recordRerun(
    trx,
    hub,
    { ...told, part: 0, report: { ordered: false, runs: 0, runs_left: 0, rows: 0, left: [] } },
    now,
  );
}
