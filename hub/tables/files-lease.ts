import type { Lease } from "../../src/platform/state/coordination.js";
import type { Engine } from "./engine.js";

export const sweepPatienceMs = 5000;

/** Runs work that replaces or gives up files, one such job at a time across replicas, and then deletes what it freed. */
export function withFilesLease<T>(engine: Engine, signal: AbortSignal, work: (lease: Lease) => Promise<T>): Promise<T> {
  return engine.filesMutex.run(() =>
    engine.node.coordination.withLease("upkeep", signal, async (lease) => {
      await engine.catalog.catchUp();
      const result = await work(lease);
      await engine.garbage.sweep(sweepPatienceMs);
      return result;
    }),
  );
}
