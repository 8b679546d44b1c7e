// Takes an erasure's rows out of the tables' files. Each step is one transaction, and the marks say what is left.
import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import { inChunks, type State } from "../../../src/platform/state/state.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import type { RowRule } from "../../../src/sql/files/matching.js";
import { withheldProblem } from "../catalog/erased.js";
import { artifactName, fileName } from "../catalog/files.js";
import { discardOriginals, dropArtifacts, dropFile } from "../catalog/removal.js";
import type { CatalogDb } from "../catalog/schema.js";
import { listTables, type Table } from "../catalog/tables.js";
import { type Input, merge } from "../compaction/merge.js";
import type { Engine } from "../engine.js";
import { mark, rulesOf, saveRule, selectOpenMarks, setStage } from "./records.js";
import { countIn, type Found, isFrozen, type Part, partsOf, readableGroups } from "./search.js";

const idsOf = (some: { id: number }[]): number[] => some.map(({ id }) => id);

/** Records that the artifacts' rows have left their file, and lets go of the originals, which still have them. */
async function noteErased({ catalog, node }: Engine, trx: CatalogDb, erasure: number, parts: Part[]): Promise<void> {
  await catalog.noteChanges(trx, idsOf(parts));
  const update = trx.updateTable("catalog_artifacts");
  const emptied = idsOf(parts.filter(({ erased, rows }) => erased === rows));
  for (const some of inChunks(emptied)) await update.set({ rows: 0 }).where("artifact_id", "in", some).execute();
  for (const { id, rows, erased } of parts) {
    const left = update.set({ rows: rows - erased });
    if (erased < rows) await left.where("artifact_id", "=", id).execute();
  }
  await discardOriginals(trx, idsOf(parts));
  await dropArtifacts(trx, emptied);
  await mark(trx, erasure, "done", parts);
  await setStage(trx, erasure, "rows", node.system.clock.now());
}

async function dropWhole(engine: Engine, trx: CatalogDb, erasure: number, parts: Part[]): Promise<void> {
  if (parts.length > 0) await noteErased(engine, trx, erasure, parts);
  for (const file of new Set(parts.map(({ file_id }) => file_id))) await dropFile(trx, file);
}

/** Binds the hub to erase what a search has found. The files that go whole go with this transaction. */
export async function commitTo(engine: Engine, trx: CatalogDb, erasure: number, found: Found): Promise<void> {
  if (found.rule) await saveRule(trx, erasure, found.table.id, found.rule);
  // Rows are counted as they go, since another erasure may get to them first.
  const due = found.matching.map(({ id }) => ({ id, erased: 0 }));
  await mark(trx, erasure, "due", due);
  await mark(trx, erasure, "withheld", found.unsearched);
  await dropWhole(engine, trx, erasure, found.whole);
}

/** One erasure's work on one table. */
class Rewriting {
  readonly problems: string[] = [];

  constructor(
    private readonly engine: Engine,
    private readonly erasure: number,
    private readonly table: Table,
    private readonly rule: RowRule,
    private readonly lease: Lease,
  ) {}

  /** `marked` has the artifacts that the erasure is about. Others in the same files may have come after it. */
  async run(group: Input[], marked: Part[]): Promise<void> {
    const { engine, erasure, lease } = this;
    const rule = { ...this.rule, artifacts: marked.map(artifactName) };
    const { files, parts } = await countIn(engine, rule, group, lease.signal);
    const ids = new Set(idsOf(marked));
    const hit = new Set(parts.filter(({ erased }) => erased > 0).map(({ file_id }) => file_id));
    const kept = new Set(parts.filter(({ erased, rows }) => erased < rows).map(({ file_id }) => file_id));
    const clean = parts.filter(({ id, erased }) => ids.has(id) && erased === 0);
    const whole = parts.filter(({ file_id }) => hit.has(file_id) && !kept.has(file_id));
    if (clean.length + whole.length > 0) {
      await engine.catalog.change(async (trx) => {
        await lease.fence(trx as unknown as State);
        await this.#clear(trx, clean);
        await dropWhole(engine, trx, erasure, whole);
      });
    }
    const mixed = files.filter(({ id }) => hit.has(id) && kept.has(id));
    if (mixed.length > 0) await this.#rewrite(mixed, rule, parts);
  }

  /** For artifacts that turn out to have no row to erase. */
  async #clear(trx: CatalogDb, parts: Part[]): Promise<void> {
    await mark(trx, this.erasure, "done", parts);
    for (const some of inChunks(parts)) {
      const marks = trx.deleteFrom("erased_artifacts").where("erasure_id", "=", this.erasure).where("rows", "=", 0);
      await marks.where("artifact_id", "in", idsOf(some)).execute();
      const withheld = trx.updateTable("catalog_files").where("problem", "=", withheldProblem);
      const files = some.map(({ file_id }) => file_id);
      await withheld.where("id", "in", files).set({ problem: null }).execute();
    }
    await this.engine.catalog.noteChanges(trx, idsOf(parts));
  }

  async #rewrite(files: Input[], erasing: RowRule, all: Part[]): Promise<void> {
    const { engine, erasure, lease } = this;
    const [first] = files as [Input];
    const own = new Set(idsOf(files));
    const parts = all.filter(({ file_id }) => own.has(file_id));
    async function alongside(trx: CatalogDb): Promise<void> {
      // Those that were withheld come back into the table as well.
      if (files.some(({ problem }) => problem)) await engine.catalog.noteChanges(trx, idsOf(parts));
      const losing = parts.filter(({ erased }) => erased > 0);
      await noteErased(engine, trx, erasure, losing);
    }
    const merged = isFrozen(first)
      ? undefined
      : await merge(engine, this.table, files, { lease, keepOriginals: true, erasing, alongside }).catch((error) => {
          if (Fault.from(error).code !== "not_merged") throw error;
        });
    if (merged && !("problems" in merged)) return;
    if (files.length === 1) {
      const why = merged?.problems[0] ?? `${fileName(first)} cannot be written again exactly, so all its rows stay.`;
      this.problems.push(why);
      return;
    }
    const half = files.length >>> 1;
    for (const some of [files.slice(0, half), files.slice(half)]) await this.#rewrite(some, erasing, parts);
  }
}

/**
 * Writes again each file that has rows which an erasure is bound to take. Returns a sentence for each where that
 * failed. The caller holds the lease on the tables' files.
 */
export async function rewriteMarked(engine: Engine, erasure: number, lease: Lease, report?: Report): Promise<string[]> {
  const { db, catalog } = engine;
  const open = selectOpenMarks(db).where("mark.erasure_id", "=", erasure);
  const rules = await rulesOf(db, erasure);
  const problems: string[] = [];
  for (const table of await listTables(db)) {
    const rule = rules.get(table.id);
    if (!rule) continue;
    const rows = await open
      .select(["mark.artifact_id as id", "file.id as file_id"])
      .where("file.table_id", "=", table.id)
      .execute();
    const marked = new Set(idsOf(rows));
    const groups = await readableGroups(db, [...new Set(rows.map(({ file_id }) => file_id))]);
    const rewriting = new Rewriting(engine, erasure, table, rule, lease);
    const progress = { label: "Erasing", done: 0, total: bytesOf(groups.flat()) };
    for (const group of groups) {
      const parts = (await partsOf(db, group)).filter(({ id }) => marked.has(id));
      await rewriting.run(group, parts).catch((error: unknown) => {
        lease.signal.throwIfAborted();
        problems.push(`${fileName(group[0] as Input)} stays as it is for now: ${Fault.from(error).message}`);
      });
      progress.done += bytesOf(group);
      report?.(progress);
    }
    problems.push(...rewriting.problems);
  }
  // What has turned out to be unreadable must not show its rows when it is whole again.
  const unreadable = open
    .select(["mark.artifact_id as id", "mark.rows as erased"])
    .where("file.problem", "is not", null);
  const parts = await unreadable.execute();
  await catalog.change((trx) => mark(trx, erasure, "withheld", parts));
  return problems;
}
