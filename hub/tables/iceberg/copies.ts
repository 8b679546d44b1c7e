// An original has no field IDs and no `_spoke`, so a snapshot names a copy of it until compaction takes it.
import { setImmediate } from "node:timers/promises";
import { Fault } from "../../../protocol/fault.js";
import type { Job } from "../../../src/platform/items.js";
import { type Lease, under } from "../../../src/platform/state/coordination.js";
import { Columns } from "../../../src/sql/files/columns.js";
import type { Layout } from "../../../src/sql/files/fields.js";
import { isCurrent } from "../../../src/sql/merge/plan.js";
import type { StoredColumn } from "../../../src/sql/merge/stored.js";
import { topTier } from "../catalog/schema.js";
import { layoutsOf, SchemaWriter, type Table, tableName } from "../catalog/tables.js";
import { icebergRetryMs } from "../compaction/compact.js";
import { type Input, mergeMs, writeCopy } from "../compaction/merge.js";
import { chooseMerges, eagerGroups, groupBy, smallBytes } from "../compaction/tiers.js";
import type { Engine } from "../engine.js";
import { inputsOf, type Originals } from "./originals.js";
import type { Copy } from "./snapshots.js";

export const copyingJob: Job = {
  does: "copy to Iceberg",
  limitMs: 60_000,
  retryMs: icebergRetryMs,
  remedy: "Queries read these rows, and Iceberg gets them later. Run `hubward doctor`, then `hubward compact`.",
};

/** A backlog that takes longer than this to copy goes into several snapshots. */
const backlogMs = 120_000;

/** Works out the copies for one snapshot. The new ones are garbage until that pins them. */
export class Copier {
  /** False if some originals wait for a later snapshot. */
  isComplete = true;
  readonly #copies = new Set<Copy>();

  constructor(
    private readonly engine: Engine,
    private readonly table: Table,
    private readonly columns: StoredColumn[],
    private readonly lease: Lease,
  ) {}

  /** Copies that hold the rows of these originals, each once, and no others. */
  async cover(originals: Originals, before: Copy[]): Promise<Copy[]> {
    const { db, node } = this.engine;
    const layouts = await this.#layouts(before);
    const columns = new Columns(this.columns);
    const earlier = new Map(groupBy(before, ({ spoke_id }) => spoke_id).map((own) => [own[0]?.spoke_id, own]));
    const table = tableName(this.table);
    const round = node.loops.items.round(copyingJob, { signal: this.lease.signal });
    let spentMs = 0;
    for (const spoke of originals.spokes) {
      // With no file to wait for, a large fleet would hold up the daemon.
      await setImmediate();
      const [lacking, again] = [originals.of(spoke), new Map<number, number>()];
      for (const copy of earlier.get(spoke) ?? []) {
        const isFit = isCurrent(layouts.get(copy.layout_id) as Layout, columns);
        const stays = isFit && copy.artifacts.every((id) => lacking.has(id));
        if (stays) this.#copies.add(copy);
        for (const id of copy.artifacts) {
          if (!stays && lacking.has(id)) again.set(id, lacking.get(id) as number);
          lacking.delete(id);
        }
      }
      // If one of these fails, there is no snapshot, since rows that readers have seen would vanish from it.
      for (const group of eagerGroups(await inputsOf(db, again))) await this.#copy(group, this.lease);

      if (lacking.size === 0) continue;
      const startedAt = node.system.clock.elapsed();
      const deadline = startedAt + backlogMs - spentMs;
      const fresh = await inputsOf(db, lacking);
      const item = { name: `${table} of ${spoke}`, table, extraMs: mergeMs(fresh) };
      const failure = await round.attempt(item, async (signal) => {
        for (const group of eagerGroups(fresh)) {
          if (node.system.clock.elapsed() < deadline) await this.#copy(group, under(this.lease, signal));
          else this.isComplete = false;
        }
      });
      if (failure) this.isComplete = false;
      spentMs += node.system.clock.elapsed() - startedAt;
    }
    await round.end(table);
    if (this.isComplete) await this.#mergeCopies();
    return [...this.#copies];
  }

  #layouts(copies: Copy[]): Promise<Map<number, Layout>> {
    return layoutsOf(
      this.engine.db,
      copies.map(({ layout_id }) => layout_id),
    );
  }

  /** Leaves out the files that are damaged or cannot be written again exactly, as compaction does. */
  async #copy(originals: Input[], lease: Lease): Promise<void> {
    const artifacts = originals.map(({ artifact_id }) => artifact_id as number);
    const isWritten = await this.#write(originals, artifacts, 1, lease).catch((error: unknown) => {
      if (Fault.from(error).code !== "not_merged") throw error;
    });
    if (isWritten || originals.length === 1) return;
    const half = originals.length >>> 1;
    for (const some of [originals.slice(0, half), originals.slice(half)]) await this.#copy(some, lease);
  }

  /** Keeps their number small where originals stay for long, as with compaction turned off. */
  async #mergeCopies(): Promise<void> {
    const small = [...this.#copies].filter(({ size, tier }) => size < smallBytes && tier < topTier);
    const layouts = await this.#layouts(small);
    for (const own of groupBy(small, ({ spoke_id }) => spoke_id)) {
      for (const group of chooseMerges(own, 0, false)) {
        const inputs = group.map((copy): Input => {
          const layout = layouts.get(copy.layout_id) as Layout;
          return { ...copy, layout, id: 0, artifact_id: null, path: null, problem: null };
        });
        const artifacts = group.flatMap((copy) => copy.artifacts);
        if (!(await this.#write(inputs, artifacts, (group[0] as Copy).tier + 1, this.lease))) continue;
        for (const copy of group) this.#copies.delete(copy);
      }
    }
  }

  async #write(inputs: Input[], artifacts: number[], tier: number, lease: Lease): Promise<boolean> {
    const { engine, table } = this;
    const made = await writeCopy(engine, table, inputs, this.columns, lease);
    if ("problems" in made) return false;
    const { layout, ...file } = made;
    const layout_id = await engine.catalog.change((trx) => new SchemaWriter(trx).layout(table.id, layout));
    this.#copies.add({ ...file, layout_id, tier, artifacts });
    return true;
  }
}
