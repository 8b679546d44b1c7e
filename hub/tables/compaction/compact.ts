import { messageOf } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import { isCurrent } from "../../../src/sql/merge/stored.js";
import { copiesNotHeld } from "../../records/conflicts.js";
import { artifactView } from "../../records/views.js";
import { artifactName, fileName, hiddenArtifacts } from "../catalog/files.js";
import { isPartition } from "../catalog/partitions.js";
import type { CatalogDb } from "../catalog/schema.js";
import { frozenTier, topTier } from "../catalog/schema.js";
import { storedColumns } from "../catalog/stored-columns.js";
import type { Table } from "../catalog/tables.js";
import type { Engine } from "../engine.js";
import type { MergeOptions } from "./merge.js";
import { type Input, merge, selectInputs, withLayouts } from "./merge.js";
import type { Publish } from "./parts.js";
import { chooseMerges, smallBytes } from "./tiers.js";

export interface CompactOptions {
  /** Merges all that it can, not only the tiers that are full. */
  eager: boolean;
  /** Files that arrived after this time are left alone. */
  arrivedBy: number;
  /** The same for a rollup's partitions, which may be replaced more often than other files must wait. */
  partitionsBy: number;
  keepOriginals: boolean;
  lease: Lease;
  publish?: Publish;
  report?: Report;
}

export interface Compacted {
  files_before: number;
  files_after: number;
  bytes_before: number;
  bytes_after: number;
  /** Files that were written again by themselves, for Iceberg. */
  rewritten: number;
  problems: string[];
}

/** The paths that have had more than one content, by `artifactName`. */
async function contestedPaths(db: CatalogDb): Promise<Set<string>> {
  return new Set((await copiesNotHeld(db)).map(artifactName));
}

/** One table's compaction. The caller makes sure that only one compaction or expiry runs at a time. */
class Compaction {
  constructor(
    private readonly engine: Engine,
    private readonly table: Table,
    private readonly options: CompactOptions,
    private readonly result: Compacted,
    private readonly progress: { label: string; done: number; total: number },
  ) {}

  /** Merges each spoke's small files. Those with hidden rows, and both copies of a conflict, are left out. */
  async mergeSmall(): Promise<void> {
    const { db, node } = this.engine;
    const { eager, arrivedBy } = this.options;
    const small = selectInputs(db)
      .where("file.table_id", "=", this.table.id)
      .where("file.tier", "<", topTier)
      .where("file.size", "<", smallBytes)
      .where("file.added_at", "<=", arrivedBy);
    const spokes = small
      .clearSelect()
      .select("file.spoke_id")
      .groupBy("file.spoke_id")
      .having(({ fn }) => fn.countAll(), ">", 1);
    for (const { spoke_id } of await spokes.execute()) {
      // A round that meets a damaged file marks it, and the next goes on without it.
      for (let again = true, round = 0; again && round < 3; round++) {
        const [hidden, contested] = [await hiddenArtifacts(db), await contestedPaths(db)];
        const rows = await small.where("file.spoke_id", "=", spoke_id).execute();
        const free = rows.filter(
          ({ id, path }) => !hidden.has(id) && !contested.has(artifactName({ spoke_id, path: path ?? "" })),
        );
        const merges = chooseMerges(await withLayouts(db, free), node.system.clock.now(), eager);
        this.progress.total += bytesOf(merges.flat());
        again = false;
        for (const inputs of merges) again = !(await this.#merge(inputs)) || again;
      }
    }
  }

  /** Writes again, one by one, the files that an Iceberg snapshot cannot name as they are. */
  async rewriteUnfit(): Promise<void> {
    const { db, node } = this.engine;
    const { arrivedBy, partitionsBy } = this.options;
    const [columns, contested] = [await storedColumns(db, this.table.id), await contestedPaths(db)];
    const rows = await selectInputs(db)
      .where("file.table_id", "=", this.table.id)
      .where("file.tier", "<", frozenTier)
      .execute();
    const hidden = await hiddenArtifacts(db);
    for (const input of await withLayouts(db, rows)) {
      const { id, spoke_id, path, added_at, layout } = input;
      let more: Partial<MergeOptions> | undefined;
      if (path !== null) {
        const isDue = added_at <= (spoke_id === node.id && isPartition(path) ? partitionsBy : arrivedBy);
        // Whoever settles a conflict needs both originals.
        if (isDue && !hidden.has(id))
          more = contested.has(artifactName({ spoke_id, path })) ? { keepOriginals: true } : {};
      } else if (hidden.has(id)) more = await splitOf(db, id, hidden.get(id) ?? []);
      else if (!isCurrent(layout, columns)) more = {};
      if (!more) continue;
      this.progress.total += input.size;
      await this.#merge([input], more).catch((error: unknown) => {
        if (this.options.lease.signal.aborted) throw error;
        this.result.problems.push(`${fileName(input)} stays as it is for now: ${messageOf(error)}`);
      });
    }
  }

  async #merge(inputs: Input[], more?: Partial<MergeOptions>): Promise<boolean> {
    const { result, options, progress } = this;
    if (options.lease.signal.aborted) return true;
    const merged = await merge(this.engine, this.table, inputs, { ...options, ...more });
    progress.done += bytesOf(inputs);
    options.report?.(progress);
    if ("problems" in merged) result.problems.push(...merged.problems);
    else if (inputs.length === 1) result.rewritten++;
    else {
      result.files_before += inputs.length;
      result.bytes_before += bytesOf(inputs);
      result.files_after++;
      result.bytes_after += merged.size;
    }
    return !("problems" in merged);
  }
}

/** A merged file's hidden artifacts and its others, if it has both. */
export async function splitOf(
  db: CatalogDb,
  file: number,
  hidden: string[],
): Promise<Pick<MergeOptions, "without" | "rest"> | undefined> {
  const all = db
    .selectFrom("catalog_artifacts")
    .innerJoin(artifactView, "id", "artifact_id")
    .select(["id", "spoke_id", "path"]);
  const [parts, names] = [await all.where("file_id", "=", file).execute(), new Set(hidden)];
  const rest = parts.filter((part) => !names.has(artifactName(part)));
  return rest.length > 0 ? { without: parts.filter((part) => names.has(artifactName(part))), rest } : undefined;
}

export async function compact(engine: Engine, tables: Table[], options: CompactOptions): Promise<Compacted> {
  const result: Compacted = {
    files_before: 0,
    files_after: 0,
    bytes_before: 0,
    bytes_after: 0,
    rewritten: 0,
    problems: [],
  };
  const progress = { label: "Compacting", done: 0, total: 0 };
  for (const table of tables) {
    const compaction = new Compaction(engine, table, options, result, progress);
    await compaction.mergeSmall();
    if (options.publish) await compaction.rewriteUnfit();
    if (!options.lease.signal.aborted) await options.publish?.(table, options.lease);
  }
  return result;
}
