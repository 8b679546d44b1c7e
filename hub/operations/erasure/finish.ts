// Carries an erasure through. Any step can be taken again, so a crash only delays the rest.
import { Fault } from "../../../protocol/fault.js";
import { start } from "../../../src/pipeline/runs/requests.js";
import type { Runs } from "../../../src/pipeline/runs/runs.js";
import type { Report } from "../../../src/platform/http/progress.js";
import { untilAborted } from "../../../src/platform/items.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import { type State, shrink } from "../../../src/platform/state/state.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import { hashFile } from "../../../src/platform/system/hash-file.js";
import { fold } from "../../../src/sql/quote.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { listTables, tableName } from "../../tables/catalog/tables.js";
import { publishTables, refit } from "../../tables/compaction/compact.js";
import type { Publish } from "../../tables/compaction/parts.js";
import type { Engine } from "../../tables/engine.js";
import { removeLeftovers } from "../../tables/erasure/leftovers.js";
import { findErasure, rowsLeftByHash, rulesOf, setStage } from "../../tables/erasure/records.js";
import { commitTo, rewriteMarked } from "../../tables/erasure/rewrite.js";
import { search } from "../../tables/erasure/search.js";
import { sweepPatienceMs, withFilesLease } from "../../tables/files-lease.js";
import { dropSnapshots } from "../../tables/iceberg/snapshots.js";
import type { Derived } from "./derived.js";
import { type Condition, derivedTarget } from "./targets.js";

export interface Eraser {
  engine: Engine;
  runs: Runs;
  publish?: Publish;
  freeThrough(): Promise<number>;
}

/** What an erasure keeps, for whoever takes it up. */
export interface ErasurePlan {
  condition: Condition;
  tables: string[];
  derived: Derived[];
  wholeSpoke?: string;
  takesWhole: boolean;
}

export interface Outcome {
  /** False while old files wait for their readers, or there is a problem. */
  isDone: boolean;
  problems: string[];
}

class Finishing {
  readonly problems: string[] = [];

  constructor(
    private readonly eraser: Eraser,
    private readonly id: number,
    private readonly plan: ErasurePlan,
    private readonly signal: AbortSignal,
    private readonly report?: Report,
  ) {}

  async takeRows(): Promise<void> {
    const { engine } = this.eraser;
    this.problems.push(...(await withFilesLease(engine, this.signal, (lease) => this.#rewrite(lease))));
    for (const derived of this.plan.derived) {
      await this.#follow(derived).catch((error: unknown) => {
        this.signal.throwIfAborted();
        this.problems.push(`${derived.table} still has what was made of the rows: ${Fault.from(error).message}`);
      });
    }
    await this.#dropReplayCopies();
    await withFilesLease(engine, this.signal, (lease) => this.#freeFiles(lease));
  }

  #rewrite(lease: Lease): Promise<string[]> {
    return rewriteMarked(this.eraser.engine, this.id, lease, this.report);
  }

  async #follow(derived: Derived): Promise<void> {
    const { engine, runs } = this.eraser;
    const { id, plan, signal } = this;
    for (const name of derived.writers) {
      // A run that began earlier may have read the rows, and not have written them yet.
      for (const job of await runs.queue.list({ name, status: ["running"] }))
        await untilAborted(signal, runs.attempted(job.id));
    }
    const failures = derived.isRollup ? await this.#recompute(derived) : [];
    await withFilesLease(engine, signal, async (lease) => {
      await engine.catalog.catchUp(onlyTables(derived.table));
      const target = await derivedTarget(engine, derived, plan.condition);
      // Once is all: later rows are made from those that stay, or have come since.
      if (!target || (await rulesOf(engine.db, id)).has(target.table.id)) return;
      const found = await search(engine, target, { takesWhole: plan.takesWhole, signal: lease.signal });
      await engine.catalog.change(async (trx) => {
        await lease.fence(trx as unknown as State);
        await commitTo(engine, trx, id, found);
      });
      this.problems.push(...(await this.#rewrite(lease)));
    });
    if (failures[0]) throw failures[0];
  }

  async #recompute({ writers }: Derived): Promise<Error[]> {
    const { runs } = this.eraser;
    const failures: Error[] = [];
    await runs.definitions.all();
    for (const name of writers.filter((one) => runs.definitions.loaded().some((plan) => plan.name === one))) {
      const job = await start(runs, name, { params: {} });
      runs.runner.wake();
      const { status } = await untilAborted(this.signal, runs.attempted(job.id));
      if (status !== "succeeded")
        failures.push(new Error(`pipeline ${name} has failed. See \`hubward runs show ${job.id}\`.`));
    }
    return failures;
  }

  /** A pipeline keeps a copy of each file of its quarantine, from which a replay would bring the rows back. */
  async #dropReplayCopies(): Promise<void> {
    const { engine, runs } = this.eraser;
    const copies = await runs.quarantine.list();
    if (copies.length === 0) return;
    const left = await rowsLeftByHash(engine.db, this.id, engine.node.id);
    for (const copy of left.size > 0 ? copies : []) {
      const hashed = await unlessAbsent(hashFile(runs.quarantine.file(copy.id)));
      const rows = hashed ? left.get(hashed.sha256) : copy.rows;
      if (rows !== undefined) await runs.quarantine.giveUp(copy, rows);
    }
  }

  /** Makes garbage of all that still has the rows. */
  async #freeFiles(lease: Lease): Promise<void> {
    const { engine, publish } = this.eraser;
    const { db, node, catalog, garbage } = engine;
    await removeLeftovers(engine, this.id, this.plan.wholeSpoke);
    const names = new Set([...this.plan.tables.map(fold), ...this.plan.derived.map(({ table }) => table)]);
    const tables = (await listTables(db)).filter((table) => names.has(fold(tableName(table))));
    for (const table of publish ? tables : []) {
      await refit(engine, table, lease);
      await catalog.change((trx) => dropSnapshots(trx, table.id));
      // A table that fails here has no snapshot meanwhile, and `status` says why.
      await publishTables(engine, [table], { publish, lease, isAsked: true });
    }
    await garbage.sweep(0);
    if (this.problems.length === 0) await setStage(db, this.id, "files", node.system.clock.now());
  }
}

/** Does all that can be done now. The caller makes sure that nobody else works on an erasure. */
export async function finish(eraser: Eraser, id: number, signal: AbortSignal, report?: Report): Promise<Outcome> {
  const { engine } = eraser;
  const { db, node, garbage } = engine;
  const { clock, disk } = node.system;
  const before = await findErasure(db, id);
  if (before.stage !== "files") {
    const finishing = new Finishing(eraser, id, JSON.parse(before.plan), signal, report);
    await finishing.takeRows();
    if (finishing.problems.length > 0) return { isDone: false, problems: [...new Set(finishing.problems)] };
  }
  const { stage_at } = await findErasure(db, id);
  const isDone =
    Math.abs(clock.now() - stage_at) >= garbage.waitMs &&
    (await withFilesLease(engine, signal, () => garbage.sweep(sweepPatienceMs)));
  if (!isDone) return { isDone, problems: [] };
  // The state has had each file's least and greatest values.
  await shrink(node.db, disk.space(node.dir).free, true);
  await setStage(db, id, "done", clock.now());
  return { isDone, problems: [] };
}
