import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { Job, Round } from "../../../src/platform/items.js";
import { type Lease, under } from "../../../src/platform/state/coordination.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import { Columns } from "../../../src/sql/files/columns.js";
import { allTime } from "../../../src/sql/files/filter.js";
import { isCurrent } from "../../../src/sql/merge/plan.js";
import { copiesNotHeld } from "../../records/conflicts.js";
import { artifactView } from "../../records/views.js";
import { artifactName, fileName, hiddenArtifacts } from "../catalog/files.js";
import { isPartition } from "../catalog/partitions.js";
import type { CatalogDb } from "../catalog/schema.js";
import { frozenTier, topTier } from "../catalog/schema.js";
import { storedColumns } from "../catalog/stored-columns.js";
import { type Table, tableName } from "../catalog/tables.js";
import type { Engine } from "../engine.js";
import type { MergeOptions } from "./merge.js";
import { type Input, merge, mergeMs, selectInputs, withLayouts } from "./merge.js";
import type { Publish } from "./parts.js";
import { chooseMerges, monthOf, smallBytes } from "./tiers.js";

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
  /** Is called wherever other work may replace files. */
  keepUp?(lease: Lease): Promise<void>;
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

const retryMs: Job["retryMs"] = [1_800_000, 86_400_000];

export const compactionJob: Job = {
  does: "compact",
  limitMs: 60_000,
  retryMs,
  remedy: "Queries still read these files. Run `hubward compact` to try again, or `hubward retract` the bad one.",
};

/** Each table's choice of merges. The merges have their own bounds. */
export const planningJob: Job = {
  does: "plan the compaction of",
  limitMs: Number.POSITIVE_INFINITY,
  retryMs,
  remedy: "Queries still read the table. Run `hubward verify`, then `hubward compact`.",
};

/** Iceberg is to be minutes behind again soon after a failure ends, however long that lasted. */
export const icebergRetryMs: Job["retryMs"] = [60_000, 300_000];

export const refittingJob: Job = {
  does: "rewrite for Iceberg",
  limitMs: 60_000,
  retryMs: icebergRetryMs,
  remedy: "Iceberg's readers see the table's last snapshot. Run `hubward verify`, then `hubward compact`.",
};

export const icebergJob: Job = {
  does: "publish to Iceberg",
  limitMs: 600_000,
  retryMs: icebergRetryMs,
  remedy: "Iceberg's readers see its last snapshot. Run `hubward doctor`, then `hubward compact`.",
};

/** After so many failures in one round, the rest of a spoke's files in a table wait for the next. */
const mostFailures = 3;

/** The paths that have had more than one content, by `artifactName`. */
async function contestedPaths(db: CatalogDb): Promise<Set<string>> {
  return new Set((await copiesNotHeld(db)).map(artifactName));
}

/** One table's compaction. The caller makes sure that only one compaction or expiry runs at a time. */
class Compaction {
  readonly #failures = new Map<string, number>();
  /** The files that this round could not write again exactly. */
  readonly #frozen = new Set<number>();

  constructor(
    private readonly engine: Engine,
    private readonly table: Table,
    private readonly options: CompactOptions,
    private readonly result: Compacted,
    private readonly progress: { label: string; done: number; total: number },
    private readonly round: Round,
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
      await this.options.keepUp?.(this.options.lease);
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
    const [columns, contested] = [new Columns(await storedColumns(db, this.table.id)), await contestedPaths(db)];
    const rows = await selectInputs(db)
      .where("file.table_id", "=", this.table.id)
      // A fleet's originals that are not yet due may be a million.
      .where(({ eb, or }) =>
        or([
          eb("file.artifact_id", "is", null),
          eb("file.added_at", "<=", arrivedBy),
          eb("file.spoke_id", "=", node.id).and("file.added_at", "<=", partitionsBy),
        ]),
      )
      .execute();
    const hidden = await hiddenArtifacts(db);
    for (const input of await withLayouts(db, rows)) {
      const { id, spoke_id, path, added_at, layout } = input;
      if (this.#frozen.has(id) || layout.fields.some(({ rounded }) => rounded)) continue;
      const isFrozen = input.tier >= frozenTier;
      let more: Partial<MergeOptions> | undefined;
      if (path !== null) {
        const isDue = added_at <= (spoke_id === node.id && isPartition(path) ? partitionsBy : arrivedBy);
        // Whoever settles a conflict needs both originals.
        if (isDue && !hidden.has(id))
          more = contested.has(artifactName({ spoke_id, path })) ? { keepOriginals: true } : {};
      } else if (hidden.has(id)) more = await splitOf(db, id, hidden.get(id) ?? []);
      else if (isFrozen || !isCurrent(layout, columns)) more = {};
      if (!more) continue;
      this.progress.total += input.size;
      await this.#merge([isFrozen ? { ...input, tier: 0 } : input], more);
    }
  }

  async #merge(inputs: Input[], more?: Partial<MergeOptions>): Promise<boolean> {
    const { result, options, progress } = this;
    if (options.lease.signal.aborted) return true;
    const [first] = inputs as [Input];
    const table = tableName(this.table);
    const failures = this.#failures.get(first.spoke_id) ?? 0;
    const when = first.max_time >= allTime.max_time ? "without times" : `for ${monthOf(first)}`;
    const name = inputs.length === 1 ? fileName(first) : `${table} of ${first.spoke_id} ${when}, tier ${first.tier}`;
    if (failures >= mostFailures) {
      this.round.postpone(name);
      return true;
    }
    const merged = await this.round.attempt({ name, table, extraMs: mergeMs(inputs) }, (signal) =>
      merge(this.engine, this.table, inputs, { ...options, ...more, lease: under(options.lease, signal) }).catch(
        (error: unknown) => {
          if (Fault.from(error).code === "not_merged") this.#frozen.add(first.id);
          else this.#failures.set(first.spoke_id, failures + 1);
          throw error;
        },
      ),
    );
    if ("isInexact" in merged) {
      const sorted = inputs.toSorted((a, b) => (a.layout_id ?? 0) - (b.layout_id ?? 0));
      for (const half of [sorted.splice(0, inputs.length >>> 1), sorted]) await this.#merge(half, more);
      return false;
    }
    progress.done += bytesOf(inputs);
    options.report?.(progress);
    if (merged instanceof Fault) {
      result.problems.push(`${name} stays as it is for now: ${merged.message}`);
      return true;
    }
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

const nothingYet = (): Compacted => ({
  files_before: 0,
  files_after: 0,
  bytes_before: 0,
  bytes_after: 0,
  rewritten: 0,
  problems: [],
});

/** Writes again the merged files that a retraction or a change of type has made unfit for Iceberg, and no original. */
export async function refit(engine: Engine, table: Table, lease: Lease): Promise<void> {
  const options = { eager: false, arrivedBy: -1, partitionsBy: -1, keepOriginals: true, lease };
  const round = engine.node.loops.items.round(refittingJob, { signal: lease.signal });
  await new Compaction(engine, table, options, nothingYet(), { label: "", done: 0, total: 0 }, round).rewriteUnfit();
  await round.end(tableName(table));
}

export async function compact(engine: Engine, tables: Table[], options: CompactOptions): Promise<Compacted> {
  const result = nothingYet();
  const progress = { label: "Compacting", done: 0, total: 0 };
  const { items } = engine.node.loops;
  const { lease, publish, eager: isAsked } = options;
  const asked = { signal: lease.signal, isAsked };
  for (const table of tables) {
    if (lease.signal.aborted) break;
    await options.keepUp?.(lease);
    const name = tableName(table);
    const failure = await items.attempt(
      planningJob,
      { name, table: name },
      async () => {
        const round = items.round(compactionJob, asked);
        const compaction = new Compaction(engine, table, options, result, progress, round);
        await compaction.mergeSmall();
        if (publish) await compaction.rewriteUnfit();
        // `compact` may have failed on files that are still too new for the schedule.
        for (const { item, since } of isAsked ? [] : items.list(compactionJob))
          if (since > options.arrivedBy) round.postpone(item);
        await round.end(name);
      },
      asked,
    );
    if (failure) result.problems.push(`${name} stays as it is for now: ${failure.message}`);
    result.problems.push(...(await publishTables(engine, [table], { publish, lease, isAsked })));
  }
  return result;
}

/** Brings Iceberg up to date. Returns a sentence for each table that is set aside. */
export async function publishTables(
  { node }: Engine,
  tables: Table[],
  { publish, lease, isAsked }: { publish?: Publish; lease: Lease; isAsked: boolean },
): Promise<string[]> {
  if (!publish) await node.loops.items.forget(icebergJob);
  const problems: string[] = [];
  for (const table of tables) {
    if (!publish || lease.signal.aborted) break;
    const name = tableName(table);
    const work = async (signal: AbortSignal): Promise<void> => void (await publish(table, under(lease, signal)));
    const failure = await node.loops.items.attempt(icebergJob, { name, table: name }, work, {
      signal: lease.signal,
      isAsked,
    });
    if (failure) problems.push(`${name} is not up to date in Iceberg: ${failure.message}`);
  }
  return problems;
}
