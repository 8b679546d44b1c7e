import { lastChange } from "../catalog/changes.js";
import { listTables, type Table } from "../catalog/tables.js";
import { icebergJob, publishTables, refit } from "../compaction/compact.js";
import type { Publish } from "../compaction/parts.js";
import type { Engine } from "../engine.js";
import { withFilesLease } from "../files-lease.js";
import { copyingJob } from "./copies.js";

/** Publishes the tables that have changed, until `signal` aborts. The others cost no request to the store. */
export async function keepPublishing(
  engine: Engine,
  publish: Publish,
  everyMs: number,
  signal: AbortSignal,
): Promise<void> {
  const { db, node, catalog } = engine;
  const { clock } = node.system;
  /** By table, the last change that its snapshot has. */
  const published = new Map<number, number>();

  const refresh: Publish = async (table, lease) => {
    const change = await lastChange(db, table.id);
    await refit(engine, table, lease);
    const isComplete = await publish(table, lease);
    if (isComplete) published.set(table.id, change);
    return isComplete;
  };

  await node.loops.repeat(
    { job: "publish to Iceberg", everyMs, firstMs: Math.min(everyMs, 60_000) },
    signal,
    async () => {
      const startedAt = clock.elapsed();
      await catalog.catchUp();
      const due: Table[] = [];
      for (const table of await listTables(db))
        if (published.get(table.id) !== (await lastChange(db, table.id))) due.push(table);
      if (due.length > 0)
        await withFilesLease(engine, signal, (lease) =>
          publishTables(engine, due, { publish: refresh, lease, isAsked: false }),
        );
      return Math.max(everyMs / 5, everyMs - (clock.elapsed() - startedAt));
    },
  );
  // The replica that takes over reports what still fails.
  if (node.coordination.hasPeers) for (const job of [icebergJob, copyingJob]) await node.loops.items.forget(job);
}
