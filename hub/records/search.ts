import { inChunks } from "../../src/platform/state/state.js";
import type { Db } from "./db.js";
import { artifactsOfRun } from "./ledger/runs.js";
import { recordTables } from "./schema.js";
import { isOnPaths } from "./stored-form.js";
import { notHeldIds } from "./views.js";

/** An artifact must meet each of these that is set. */
export interface Search {
  spokes?: string[];
  paths?: string[];
  tables?: string[];
  hashes?: string[];
  runs?: string[];
  received?: { from?: number; to?: number };
  isNotHeld?: boolean;
}

/** With no index to serve, so many rows are looked at before others get their turn. */
const scanRows = 10_000;

/** The IDs of the artifacts that a search may find, in pages. A page may be empty. */
export async function* searchArtifacts(db: Db, search: Search, pageRows: number): AsyncGenerator<number[]> {
  const { spokes, paths, tables, hashes, runs, received, isNotHeld } = search;
  if ([spokes, paths, tables, hashes, runs].some((list) => list?.length === 0)) return;
  const all = recordTables(db).selectFrom("artifacts");
  let query = all.select("id");
  if (tables) query = query.where("table_name", "in", tables);
  if (hashes) query = query.where("sha256", "in", hashes);
  if (received?.from !== undefined) query = query.where("received_at", ">=", Math.floor(received.from));
  if (received?.to !== undefined) query = query.where("received_at", "<=", Math.ceil(received.to));
  const idsOf = (rows: { id: number }[]): number[] => rows.map(({ id }) => id).sort((a, b) => a - b);

  if (paths) {
    const onPaths = (spokes ? query.where("spoke_id", "in", spokes) : query).where(isOnPaths(paths));
    return yield* inChunks(idsOf(await onPaths.execute()), pageRows);
  }
  if (runs) {
    for (const run of runs) yield* inChunks(idsOf(await artifactsOfRun(db, run)), pageRows);
    return;
  }
  if (isNotHeld) return yield* inChunks(idsOf(await query.where("id", "in", notHeldIds).execute()), pageRows);
  // The expression keeps the planner on the range of IDs.
  if (spokes) query = query.where((row) => row(row("spoke_id", "||", ""), "in", spokes));
  const { last } = await all.select(({ fn }) => fn.max<number | null>("id").as("last")).executeTakeFirstOrThrow();
  for (let after = 0; after < (last ?? 0); after += scanRows) {
    const ids = idsOf(
      await query
        .where("id", ">", after)
        .where("id", "<=", after + scanRows)
        .execute(),
    );
    yield* ids.length > 0 ? inChunks(ids, pageRows) : [[]];
  }
}
