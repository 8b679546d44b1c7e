import { sql } from "kysely";
import type { Report } from "../../../src/http/progress.js";
import { bytesOf } from "../../../src/node/storage.js";
import type { Lease } from "../../../src/state/lease.js";
import { hiddenArtifacts } from "../catalog/files.js";
import { topTier } from "../catalog/schema.js";
import type { Table } from "../catalog/tables.js";
import type { Engine } from "../engine.js";
import { type Input, merge, selectInputs, withLayouts } from "./merge.js";
import { chooseMerges, smallBytes } from "./tiers.js";

export interface CompactOptions {
  /** Merges all that it can, not only the tiers that are full. */
  eager: boolean;
  /** Files that arrived after this time are left alone. */
  arrivedBy: number;
  keepOriginals: boolean;
  lease: Lease;
  report?: Report;
}

export interface Compacted {
  files_before: number;
  files_after: number;
  bytes_before: number;
  bytes_after: number;
  problems: string[];
}

/** Leaves out files with hidden rows, and both copies of a conflict: inside a merged file a name must mean one artifact. */
async function candidates({ db }: Engine, table: Table, spoke: string, arrivedBy: number): Promise<Input[]> {
  const hidden = await hiddenArtifacts(db);
  const copies = await db
    .selectFrom("artifacts")
    .select(["spoke_id", "path"])
    .where("state", "!=", sql.lit("held" as const))
    .execute();
  const contested = new Set(copies.filter(({ spoke_id }) => spoke_id === spoke).map(({ path }) => path));
  const rows = await selectInputs(db)
    .where("file.table_id", "=", table.id)
    .where("file.spoke_id", "=", spoke)
    .where("file.tier", "<", topTier)
    .where("file.size", "<", smallBytes)
    .where("file.added_at", "<=", arrivedBy)
    .execute();
  return withLayouts(
    db,
    rows.filter(({ id, path }) => !hidden.has(id) && !contested.has(path ?? "")),
  );
}

/** The caller makes sure that only one compaction or expiry runs at a time. */
export async function compact(engine: Engine, tables: Table[], options: CompactOptions): Promise<Compacted> {
  const { db, node } = engine;
  const { eager, arrivedBy, lease, report } = options;
  const result: Compacted = { files_before: 0, files_after: 0, bytes_before: 0, bytes_after: 0, problems: [] };
  const progress = { label: "Compacting", done: 0, total: 0 };
  for (const table of tables) {
    const spokes = await db
      .selectFrom("catalog_files")
      .select("spoke_id")
      .where("table_id", "=", table.id)
      .groupBy("spoke_id")
      .having(({ fn }) => fn.countAll(), ">", 1)
      .execute();
    for (const { spoke_id } of spokes) {
      // A round that meets a damaged file marks it, and the next goes on without it.
      for (let again = true, round = 0; again && round < 3; round++) {
        again = false;
        const merges = chooseMerges(
          await candidates(engine, table, spoke_id, arrivedBy),
          node.system.clock.now(),
          eager,
        );
        progress.total += bytesOf(merges.flat());
        for (const inputs of merges) {
          if (lease.signal.aborted) return result;
          const merged = await merge(engine, table, inputs, options);
          progress.done += bytesOf(inputs);
          report?.(progress);
          if ("problems" in merged) {
            result.problems.push(...merged.problems);
            again = true;
            continue;
          }
          result.files_before += inputs.length;
          result.bytes_before += bytesOf(inputs);
          result.files_after++;
          result.bytes_after += merged.size;
        }
      }
    }
  }
  return result;
}
