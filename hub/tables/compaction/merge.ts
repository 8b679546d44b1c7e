import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { State } from "../../../src/platform/state/state.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import { slowestBytesPerMs } from "../../../src/sql/engine/pool.js";
import { Columns } from "../../../src/sql/files/columns.js";
import type { Layout } from "../../../src/sql/files/fields.js";
import type { RowRule } from "../../../src/sql/files/matching.js";
import { planMerge } from "../../../src/sql/merge/plan.js";
import type { StoredColumn } from "../../../src/sql/merge/stored.js";
import type { MergeJob, MergeResult } from "../../../src/sql/merge/write-merged.js";
import type { Store } from "../../store/store.js";
import { artifactName, type CatalogFile, fileName, selectFiles } from "../catalog/files.js";
import { discard, discardOriginals } from "../catalog/removal.js";
import { type CatalogDb, frozenTier } from "../catalog/schema.js";
import { storedColumns } from "../catalog/stored-columns.js";
import { layoutsOf, SchemaWriter, type Table } from "../catalog/tables.js";
import { type Engine, mergedPath } from "../engine.js";
import type { Candidate } from "./tiers.js";

export interface Input extends CatalogFile, Candidate {
  artifact_id: number | null;
  min_time: number;
  layout: Layout;
}

// The return type is Kysely's builder, so it is left to inference.
export function selectInputs(db: CatalogDb) {
  return selectFiles(db)
    .select(["file.artifact_id", "file.tier", "file.min_time", "file.max_time", "file.added_at"])
    .where("file.problem", "is", null);
}

export async function withLayouts(db: CatalogDb, rows: Omit<Input, "layout">[]): Promise<Input[]> {
  const layouts = await layoutsOf(
    db,
    rows.map((row) => row.layout_id as number),
  );
  return rows.map((row) => ({ ...row, layout: layouts.get(row.layout_id as number) as Layout }));
}

/** The time that merging these files may take, beyond what any merge gets. */
export const mergeMs = (inputs: Input[]): number => bytesOf(inputs) / slowestBytesPerMs + inputs.length * 50;

export interface MergedArtifact {
  id: number;
  spoke_id: string;
  path: string;
}

export interface MergeOptions {
  lease: Lease;
  keepOriginals: boolean;
  /** Artifacts in a merged input whose rows are to be left out. */
  without?: MergedArtifact[];
  /** The input's other artifacts. With these, the rows that are left out go to a file of their own. */
  rest?: MergedArtifact[];
  /** The rows that meet it are left out. */
  erasing?: RowRule;
  /** More writes for the transaction of the swap. `file` is the new file's ID. */
  alongside?(trx: CatalogDb, file: number): Promise<void>;
}

/** With `isInexact`, some of several files cannot be written again exactly, and it is not known which. */
export interface NotMerged {
  problems: string[];
  isInexact?: boolean;
}

type Written = Extract<MergeResult, { sha256: string }> & { location: string };

/** Files as a SQL process takes them, once they are lent. */
export function scannedFiles(store: Store, inputs: Input[], hidden?: string[]): MergeJob["files"] {
  return inputs.map(({ location, spoke_id, path: own, sha256, layout }) => {
    const artifact = own === null ? undefined : artifactName({ spoke_id, path: own });
    return { local: store.pathOf(location), spoke: spoke_id, artifact, sha256, layout, hidden };
  });
}

/** Writes and publishes one file. It counts as garbage until it is swapped in. */
async function write(
  { db, node, pool, catalog }: Engine,
  table: Table,
  inputs: Input[],
  columns: Omit<MergeJob, "files" | "target">,
  { signal }: Lease,
  { without, suffix = "" }: { without?: MergedArtifact[]; suffix?: string },
): Promise<Written | NotMerged> {
  const { store, system } = node;
  const { spoke_id: spoke } = inputs[0] as Input;
  const name = `${system.random(12).toString("hex")}${suffix}.parquet`;
  const location = mergedPath(table.database, table.name, spoke, name);
  const files = scannedFiles(store, inputs, without?.map(artifactName));
  const giveBack = await store.lend(inputs);
  const child = pool.take();
  const target = path.join(child.limits.scratch, name);
  try {
    const made = await child.within(signal, () => child.call("merge", { ...columns, files, target }));
    if ("damaged" in made) {
      const problems: string[] = [];
      for (const input of made.damaged.map((at) => inputs[at] as Input)) {
        problems.push(`${fileName(input)} cannot be read: ${await catalog.recheck(input)}`);
      }
      return { problems };
    }
    if ("inexact" in made) {
      if (inputs.length > 1) return { problems: [], isInexact: true };
      const [input] = inputs as [Input];
      await db.updateTable("catalog_files").set({ tier: frozenTier }).where("id", "=", input.id).execute();
      const remedy = "Queries still read it, but Iceberg lacks its rows. Take it out with `hubward retract`.";
      throw new Fault("integrity", "not_merged", `It cannot be written again exactly (${made.inexact}).`, remedy);
    }
    await system.disk.sync(target);
    await discard(db, [location]);
    const [refusal] = await store.publish([{ location, content: { file: target } }]);
    if (refusal) throw refusal;
    return { ...made, location };
  } catch (error) {
    // Nobody wrote a query, so the job's own remedy applies.
    throw error instanceof Fault && error.code === "bad_sql" ? new Error(error.message) : error;
  } finally {
    giveBack();
    pool.giveBack(child);
    await system.disk.remove(target);
  }
}

function planOf(
  stored: StoredColumn[],
  inputs: Input[],
): { layout: Layout; columns: Omit<MergeJob, "files" | "target"> } {
  const { layout, ...plan } = planMerge(new Columns(stored), stored, [...new Set(inputs.map((one) => one.layout))]);
  return { layout, columns: { ...plan, table: stored } };
}

/** What a file has in common with those that it is made from. */
export type Heritage = Pick<Input, "spoke_id" | "min_time" | "max_time" | "added_at">;

const heritageOf = (inputs: Input[]): Heritage => ({
  spoke_id: (inputs[0] as Input).spoke_id,
  min_time: Math.min(...inputs.map((input) => input.min_time)),
  max_time: Math.max(...inputs.map((input) => input.max_time)),
  added_at: Math.max(...inputs.map((input) => input.added_at)),
});

/** Writes files of one spoke as a merge would, and leaves them in their table. The copy counts as garbage. */
export async function writeCopy(
  engine: Engine,
  table: Table,
  inputs: Input[],
  stored: StoredColumn[],
  lease: Lease,
): Promise<(Written & Heritage & { layout: Layout }) | NotMerged> {
  const { layout, columns } = planOf(stored, inputs);
  const made = await write(engine, table, inputs, columns, lease, { suffix: ".copy" });
  return "problems" in made ? made : { ...made, ...heritageOf(inputs), layout };
}

/**
 * Replaces files of one spoke by one. A single transaction swaps it in and makes garbage of the old ones, so a query
 * or a crash at any moment sees each row once.
 */
export async function merge(
  engine: Engine,
  table: Table,
  inputs: Input[],
  { lease, keepOriginals, without, rest, erasing, alongside }: MergeOptions,
): Promise<{ size: number } | NotMerged> {
  const { layout, columns } = planOf(await storedColumns(engine.db, table.id), inputs);
  const main = await write(engine, table, inputs, { ...columns, erasing }, lease, { without });
  if ("problems" in main) return main;
  const other = rest && (await write(engine, table, inputs, columns, lease, { without: rest }));
  if (other && "problems" in other) return other;

  async function add(trx: CatalogDb, written: Written): Promise<number> {
    await trx.deleteFrom("catalog_garbage").where("location", "=", written.location).execute();
    const file = {
      ...{ table_id: table.id, ...heritageOf(inputs), ...written },
      layout_id: await new SchemaWriter(trx).layout(table.id, layout),
      tier: Math.max(1, ...inputs.map(({ tier }) => tier + (inputs.length > 1 ? 1 : 0))),
    };
    return (await trx.insertInto("catalog_files").values(file).returning("id").executeTakeFirstOrThrow()).id;
  }
  await engine.catalog.change(async (trx) => {
    await lease.fence(trx as unknown as State);
    const parts = trx.updateTable("catalog_artifacts");
    const [id, otherId] = [await add(trx, main), other && (await add(trx, other))];
    for (const some of inChunks(inputs.map((input) => input.id))) {
      await parts.set({ file_id: id }).where("file_id", "in", some).execute();
      const gone = await trx.deleteFrom("catalog_files").where("id", "in", some).returning("id").execute();
      // A rollup's partition may have been replaced meanwhile.
      if (gone.length < some.length)
        throw new Fault("unavailable", "input_gone", "A file left its table while it was merged.", "Try again.");
    }
    for (const some of inChunks(other ? (without ?? []).map((part) => part.id) : [])) {
      await parts.set({ file_id: otherId }).where("artifact_id", "in", some).execute();
    }
    await discard(
      trx,
      inputs.flatMap((input) => (input.artifact_id === null ? input.location : [])),
    );
    if (!keepOriginals)
      await discardOriginals(
        trx,
        inputs.flatMap((input) => input.artifact_id ?? []),
      );
    await alongside?.(trx, id);
  });
  return { size: main.size + (other?.size ?? 0) };
}
