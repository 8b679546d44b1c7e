import { sql } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import type { Job, Round } from "../../../src/platform/items.js";
import { type Lease, under } from "../../../src/platform/state/coordination.js";
import type { State } from "../../../src/platform/state/state.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { allTime } from "../../../src/sql/files/filter.js";
import { fold } from "../../../src/sql/quote.js";
import { artifactView } from "../../records/views.js";
import { fileName } from "../catalog/files.js";
import { dropArtifacts, dropFile } from "../catalog/removal.js";
import type { CatalogDb } from "../catalog/schema.js";
import { listTables, type Table, tableName } from "../catalog/tables.js";
import type { Engine } from "../engine.js";
import { type Input, merge, mergeMs, selectInputs, withLayouts } from "./merge.js";

export interface ExpireOptions {
  /** How long to keep rows, in milliseconds, by `database.table`, `database.*` or `*`. */
  periods: Record<string, number>;
  now: number;
  /** Artifacts that arrived after this time are left alone, whatever the age of their rows. */
  arrivedBy: number;
  /** Rewrites a merged file for any expired rows, not only when they are a quarter of it. */
  eager: boolean;
  dryRun: boolean;
  lease: Lease;
}

export interface Expired {
  table: string;
  before: string | undefined;
  artifacts: number;
  rows: number;
  /** Why rows that are due stay for now. */
  problems?: string[];
}

export const expiryJob: Job = {
  does: "expire rows of",
  limitMs: 60_000,
  retryMs: [1_800_000, 86_400_000],
  remedy: "The rows stay meanwhile. Run `hubward verify`, then `hubward expire`.",
};

function periodOf(table: Table, periods: Record<string, number>): number | undefined {
  const byName = new Map(Object.entries(periods).map(([name, ms]) => [fold(name), ms]));
  return byName.get(fold(tableName(table))) ?? byName.get(fold(`${table.database}.*`)) ?? byName.get("*");
}

async function expireTable(
  engine: Engine,
  table: Table,
  cutoff: number,
  options: ExpireOptions,
  round: Round,
): Promise<Expired> {
  const { db, catalog } = engine;
  // An artifact with no `time` is as old as its arrival.
  const newest = sql<number>`coalesce(nullif(part.max_time, ${allTime.max_time}), artifact.received_at)`;
  const isDue = sql<boolean>`${newest} <= ${cutoff} and artifact.received_at <= ${options.arrivedBy}`;
  const parts = db.selectFrom("catalog_artifacts as part").innerJoin(artifactView, "artifact.id", "part.artifact_id");
  const due = await parts
    .innerJoin("catalog_files as file", "file.id", "part.file_id")
    .select(["file.id", "file.rows as all_rows", "file.artifact_id"])
    .select(({ fn }) => [fn.countAll<number>().as("artifacts"), fn.sum<number>("part.rows").as("rows")])
    .where("file.table_id", "=", table.id)
    .where("file.min_time", "<=", cutoff)
    .where(isDue)
    .groupBy("file.id")
    .execute();
  const result: Expired = { table: tableName(table), before: isoTime(cutoff), artifacts: 0, rows: 0 };
  const count = ({ artifacts, rows }: { artifacts: number; rows: number }): void => {
    result.artifacts += artifacts;
    result.rows += rows;
  };
  for (const files of inChunks(due.filter(({ rows, all_rows }) => rows === all_rows))) {
    if (options.lease.signal.aborted) return result;
    if (!options.dryRun) {
      await catalog.change(async (trx) => {
        await options.lease.fence(trx as unknown as State);
        for (const { id } of files) await dropFile(trx, id);
      });
    }
    files.forEach(count);
  }
  for (const file of due.filter(({ rows, all_rows }) => rows < all_rows && (options.eager || rows * 4 >= all_rows))) {
    if (options.lease.signal.aborted) return result;
    const inputs = await withLayouts(db, await selectInputs(db).where("file.id", "=", file.id).execute());
    if (inputs.length === 0) continue;
    if (!options.dryRun) {
      const without = await parts
        .select(["artifact.id", "spoke_id", "path"])
        .where("file_id", "=", file.id)
        .where(isDue)
        .execute();
      const alongside = (trx: CatalogDb): Promise<void> =>
        dropArtifacts(
          trx,
          without.map(({ id }) => id),
        );
      const item = { name: fileName(inputs[0] as Input), table: result.table, extraMs: mergeMs(inputs) };
      const merged = await round.attempt(item, (signal) =>
        merge(engine, table, inputs, { lease: under(options.lease, signal), keepOriginals: true, without, alongside }),
      );
      if (merged instanceof Fault || "problems" in merged) {
        const problems = merged instanceof Fault ? [`${item.name}: ${merged.message}`] : merged.problems;
        result.problems = [...(result.problems ?? []), ...problems];
        continue;
      }
    }
    count(file);
  }
  return result;
}

/** Deletes each artifact whose newest row is older than its table's period. One result for each table that has one. */
export async function expire(engine: Engine, options: ExpireOptions): Promise<Expired[]> {
  const results: Expired[] = [];
  const round = engine.node.loops.items.round(expiryJob, { signal: options.lease.signal, isAsked: options.eager });
  for (const table of await listTables(engine.db)) {
    const period = periodOf(table, options.periods);
    if (period === undefined || period === Number.POSITIVE_INFINITY) continue;
    const [name, cutoff] = [tableName(table), Math.max(allTime.min_time, options.now - period)];
    const work = (): Promise<Expired> => expireTable(engine, table, cutoff, options, round);
    // Its merges have their own bounds.
    const item = { name, table: name, extraMs: Number.POSITIVE_INFINITY };
    const expired = options.dryRun ? await work() : await round.attempt(item, work);
    const none = { table: name, before: isoTime(cutoff), artifacts: 0, rows: 0 };
    if (expired instanceof Fault) results.push({ ...none, problems: [expired.message] });
    else results.push(expired);
  }
  if (!options.dryRun) await round.end();
  return results;
}
