import type { Lease } from "../../../src/platform/state/coordination.js";
import { lastChange } from "../catalog/changes.js";
import { listTables, type Table } from "../catalog/tables.js";
import { icebergJob, publishTables, refit, refittingJob } from "../compaction/compact.js";
import type { Publish } from "../compaction/parts.js";
import type { Engine } from "../engine.js";
import { withFilesLease } from "../files-lease.js";
import { copyingJob } from "./copies.js";

/** Publishes the tables that have changed. The others cost no request to the store. */
export class Schedule {
  /** By table, the last change that its snapshot has. */
  readonly #published = new Map<number, number>();
  /** When the last round began. */
  #roundAt: number;

  constructor(
    private readonly engine: Engine,
    private readonly publish: Publish,
    private readonly everyMs: number,
  ) {
    this.#roundAt = engine.node.system.clock.elapsed();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { engine, everyMs } = this;
    const { loops, coordination } = engine.node;
    await loops.repeat({ job: "publish to Iceberg", everyMs, firstMs: Math.min(everyMs, 60_000) }, signal, async () => {
      if ((await this.#due()).length > 0) await withFilesLease(engine, signal, (lease) => this.#round(lease));
      else this.#roundAt = engine.node.system.clock.elapsed();
      return Math.max(everyMs / 5, this.#leftMs);
    });
    // The replica that takes over reports what still fails.
    if (coordination.hasPeers) for (const job of [icebergJob, copyingJob, refittingJob]) await loops.items.forget(job);
  }

  /** Takes a round if one is late, for a long job that holds the lease. */
  async keepUp(lease: Lease): Promise<void> {
    if (this.#leftMs <= 0) await this.#round(lease);
    // The job must get on too, however long a round takes.
    if (this.#leftMs <= 0) this.#roundAt = this.engine.node.system.clock.elapsed();
  }

  get #leftMs(): number {
    return this.#roundAt + this.everyMs - this.engine.node.system.clock.elapsed();
  }

  async #due(): Promise<Table[]> {
    const { db, catalog } = this.engine;
    await catalog.catchUp();
    const due: Table[] = [];
    for (const table of await listTables(db))
      if (this.#published.get(table.id) !== (await lastChange(db, table.id))) due.push(table);
    return due;
  }

  async #round(lease: Lease): Promise<void> {
    const { engine } = this;
    this.#roundAt = engine.node.system.clock.elapsed();
    const publish: Publish = async (table, own) => {
      const change = await lastChange(engine.db, table.id);
      await refit(engine, table, own);
      const isComplete = await this.publish(table, own);
      if (isComplete) this.#published.set(table.id, change);
      return isComplete;
    };
    await publishTables(engine, await this.#due(), { publish, lease, isAsked: false });
  }
}
