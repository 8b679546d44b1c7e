// What the hub knows of its spokes' reruns, and what it has decided about them.
import type { Updateable } from "kysely";
import { tableOf } from "../../../protocol/names.js";
import { type RerunRequest, type RerunVerdict, rerunOfPath } from "../../../protocol/reruns.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { isOnPaths } from "../stored-form.js";
import { type RerunKey, type RerunRow, rerunTables } from "./schema.js";

export type { RerunKey, RerunRow };

export interface RerunArtifact {
  id: number;
  spoke_id: string;
  path: string;
  state: string;
  epoch: string | null;
  seq: number | null;
}

const pageRows = 500;
/** How many verdicts go to a spoke, or to the hub above, each time. */
const toldVerdicts = 50;

export async function ensureRerun(db: Db, { spoke_id, id }: RerunKey, now: number): Promise<RerunRow> {
  await rerunTables(db)
    .insertInto("reruns")
    .values({ spoke_id, id, seen_at: Math.floor(now) })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  return (await listReruns(db, { spoke_id, id }))[0] as RerunRow;
}

export async function changeRerun(db: Db, { spoke_id, id }: RerunKey, change: Updateable<RerunRow>): Promise<void> {
  await rerunTables(db)
    .updateTable("reruns")
    .set(change)
    .where((row) => row.and({ spoke_id, id }))
    .execute();
}

/** Oldest first. */
export function listReruns(db: Db, only: Partial<Pick<RerunRow, keyof RerunKey | "is_due">> = {}): Promise<RerunRow[]> {
  return rerunTables(db)
    .selectFrom("reruns")
    .selectAll()
    .where((row) => row.and(only))
    .orderBy("seen_at")
    .orderBy("spoke_id")
    .execute();
}

export async function noteOrder(
  db: Db,
  spokes: string[],
  request: RerunRequest,
  by: string,
  now: number,
): Promise<void> {
  const given = { id: request.id, request: JSON.stringify(request), ordered_by: by, seen_at: Math.floor(now) };
  for (const some of inChunks(spokes.map((spoke_id) => ({ spoke_id, ...given }))))
    await rerunTables(db).insertInto("reruns").values(some).execute();
}

/** The clock only keeps turns rising on a hub that was restored from a backup. */
export function decideRerun(db: Db, rerun: RerunRow, isAccepted: boolean, by: string, now: number): Promise<void> {
  const turn = Math.max(rerun.turn + 1, Math.floor(now / 1000));
  return changeRerun(db, rerun, { accepted: Number(isAccepted), decided_by: by, turn, is_due: 1 });
}

/** It stays due if a delivery has changed it since `rerun` was read. */
export async function noteSwapped(db: Db, { spoke_id, id, turn, is_told }: RerunRow): Promise<void> {
  await rerunTables(db)
    .updateTable("reruns")
    .set({ is_due: 0 })
    .where((row) => row.and({ spoke_id, id, turn, is_told }))
    .execute();
}

export async function verdictsOf(db: Db, spoke_id: string): Promise<RerunVerdict[]> {
  const rows = await rerunTables(db)
    .selectFrom("reruns")
    .select(["id", "accepted", "turn"])
    .where("spoke_id", "=", spoke_id)
    .where("accepted", "is not", null)
    .orderBy("turn", "desc")
    .orderBy("id")
    .limit(toldVerdicts)
    .execute();
  return rows.map(({ id, accepted, turn }) => ({ id, accepted: accepted === 1, turn }));
}

/** A relay is its spokes' hub, so its word stands until an admin here says otherwise. True if any was news. */
export async function takeVerdicts(
  db: Db,
  { spoke, relay }: { spoke: string; relay: string },
  verdicts: RerunVerdict[],
  now: number,
): Promise<boolean> {
  let isNews = false;
  for (const { id, accepted, turn } of verdicts) {
    const rerun = await ensureRerun(db, { spoke_id: spoke, id }, now);
    if (turn <= rerun.relay_turn) continue;
    await decideRerun(db, rerun, accepted, `relay ${relay}`, now);
    await changeRerun(db, rerun, { relay_turn: turn });
    isNews = true;
  }
  return isNews;
}

/** A rerun's paths, a page at a time, with the copies that the hub has on them. They are all its own spoke's. */
export async function* rerunPages(
  db: Db,
  { spoke_id, id: rerun }: RerunKey,
  role: "adds" | "replaces",
): AsyncGenerator<{ paths: string[]; artifacts: RerunArtifact[] }> {
  const own = rerunTables(db)
    .selectFrom("rerun_paths")
    .select("path")
    .where((row) => row.and({ spoke_id, rerun, role }))
    .orderBy("path")
    .limit(pageRows);
  for (let after = ""; ; ) {
    const paths = (await own.where("path", ">", after).execute()).map(({ path }) => path);
    if (paths.length === 0) return;
    const artifacts = await recordTables(db)
      .selectFrom("artifacts")
      .select(["id", "spoke_id", "path", "state", "epoch", "seq"])
      .where("spoke_id", "=", spoke_id)
      .where(isOnPaths(paths))
      .execute();
    yield { paths, artifacts };
    after = paths.at(-1) as string;
  }
}

/** What the reruns that are shown say of these paths of one spoke. */
export function shownClaims(
  db: Db,
  spoke: string,
  paths: string[],
): Promise<{ path: string; role: "adds" | "replaces"; rerun: string; decided_by: string | null; seen_at: number }[]> {
  return rerunTables(db)
    .selectFrom("rerun_paths as claim")
    .innerJoin("reruns", (join) =>
      join.onRef("reruns.spoke_id", "=", "claim.spoke_id").onRef("reruns.id", "=", "claim.rerun"),
    )
    .select(["path", "role", "rerun", "decided_by", "seen_at"])
    .where("claim.spoke_id", "=", spoke)
    .where("path", "in", paths)
    .where("is_shown", "=", 1)
    .execute();
}

export async function lastSwap(db: Db): Promise<number> {
  const newest = rerunTables(db).selectFrom("reruns").select("swap").orderBy("swap", "desc").limit(1);
  return (await newest.executeTakeFirst())?.swap ?? 0;
}

/** The artifacts that reruns have put into their tables or taken out after one swap. `table` is in lower case. */
export async function swappedSince(db: Db, swap: number): Promise<{ id: number; table: string; madeBy?: string }[]> {
  const changed: Awaited<ReturnType<typeof swappedSince>> = [];
  for (const rerun of await rerunTables(db).selectFrom("reruns").selectAll().where("swap", ">", swap).execute()) {
    for (const role of ["adds", "replaces"] as const) {
      for await (const { artifacts } of rerunPages(db, rerun, role))
        for (const { id, path } of artifacts)
          changed.push({ id, table: fold(tableOf(path) ?? ""), madeBy: rerunOfPath(path) });
    }
  }
  return changed;
}
