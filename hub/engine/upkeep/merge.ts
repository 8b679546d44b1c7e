import path from "node:path";
import type { Lease } from "../../../src/state/lease.js";
import type { State } from "../../../src/state/state.js";

import { inChunks } from "../../../src/state/state.js";
import type { Column, Layout } from "../catalog/columns.js";
import { artifactName, type CatalogFile, fileName, selectFiles } from "../catalog/files.js";
import { discard, discardOriginals } from "../catalog/removal.js";
import { type CatalogDb, topTier } from "../catalog/schema.js";
import { columnsOf, layoutsOf, Registrar, type Table } from "../catalog/tables.js";
import { type Engine, mergedFolder } from "../engine.js";
import type { Candidate } from "./tiers.js";
import type { MergeJob } from "./write-merged.js";

export interface Input extends CatalogFile, Candidate {
  artifact_id: number | null;
  min_time: number;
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

/** The table's columns that the inputs fill, with the types that they have there. */
function columnsIn(inputs: Input[], all: Column[]): MergeJob["columns"] {
  const fields = [...new Set(inputs.map(({ layout }) => layout))].flatMap((layout) => layout.fields);
  const types = new Map(fields.filter(({ values }) => values !== "none").map(({ column, type }) => [column, type]));
  return all.flatMap(({ id, name }) => (types.has(id) ? [{ id, name, type: types.get(id) as string }] : []));
}

export interface MergeOptions {
  lease: Lease;
  keepOriginals: boolean;
  /** Artifacts in a merged input whose rows are to be dropped. */
  without?: { id: number; spoke_id: string; path: string }[];
  /** More writes for the transaction of the swap. `file` is the new file's ID. */
  alongside?(trx: CatalogDb, file: number): Promise<void>;
}

/**
 * Replaces files of one spoke by one. The new file counts as garbage until a single transaction swaps it in and
 * makes garbage of the old ones, so a query or a crash at any moment sees each row once.
 */
export async function merge(
  engine: Engine,
  table: Table,
  inputs: Input[],
  { lease, keepOriginals, without, alongside }: MergeOptions,
): Promise<{ size: number } | { problems: string[] }> {
  const { db, node, workers, catalog } = engine;
  const { store, system } = node;
  const { spoke_id } = inputs[0] as Input;
  const name = `${system.random(12).toString("hex")}.parquet`;

  const columns = columnsIn(inputs, await columnsOf(db, table.id));
  const files: MergeJob["files"] = [];
  for (const { location, path: own, sha256, layout } of inputs) {
    const artifact = own === null ? undefined : artifactName({ spoke_id, path: own });
    files.push({
      local: store.pathOf(location),
      spoke: spoke_id,
      artifact,
      sha256,
      layout,
      hidden: without?.map(artifactName),
    });
  }
  const location = `${mergedFolder}/${table.database}/${table.name}/${spoke_id}/${name}`;
  const ids = inputs.map(({ id }) => id);
  const giveBack = await store.lend(inputs);
  const worker = workers.take();
  const target = path.join(worker.limits.scratch, name);
  try {
    const made = await worker.call("merge", { columns, files, target });
    if ("damaged" in made) {
      const problems: string[] = [];
      for (const input of made.damaged.map((at) => inputs[at] as Input)) {
        problems.push(`${fileName(input)} cannot be read: ${await catalog.recheck(input)}`);
      }
      return { problems };
    }
    if ("inexact" in made) {
      for (const some of inChunks(ids))
        await db.updateTable("catalog_files").set({ tier: topTier }).where("id", "in", some).execute();
      return { problems: [`${fileName(inputs[0] as Input)} and the files like it stay as they are: ${made.inexact}`] };
    }
    await system.disk.sync(target);
    await discard(db, [location]);
    const [refusal] = await store.publish([{ location, content: { file: target } }]);
    if (refusal) throw refusal;

    await catalog.change(async (trx) => {
      await lease.fence(trx as unknown as State);
      const fields = columns.map(({ id, name, type }, at) => ({
        column: id,
        name,
        type,
        source: at + 2,
        values: "any" as const,
      }));
      const file = {
        ...{ table_id: table.id, spoke_id, location, ...made },
        layout_id: await new Registrar(trx).mergedLayout(table.id, { width: fields.length + 2, fields }),
        min_time: Math.min(...inputs.map((input) => input.min_time)),
        max_time: Math.max(...inputs.map((input) => input.max_time)),
        tier: Math.max(...inputs.map((input) => input.tier)) + (without ? 0 : 1),
        added_at: Math.max(...inputs.map((input) => input.added_at)),
      };
      const { id } = await trx.insertInto("catalog_files").values(file).returning("id").executeTakeFirstOrThrow();
      for (const some of inChunks(ids)) {
        await trx.updateTable("catalog_artifacts").set({ file_id: id }).where("file_id", "in", some).execute();
        await trx.deleteFrom("catalog_files").where("id", "in", some).execute();
      }
      await trx.deleteFrom("catalog_garbage").where("location", "=", location).execute();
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
    return { size: made.size };
  } finally {
    giveBack();
    workers.giveBack(worker);
    await system.disk.remove(target);
  }
}
