import { inChunks } from "../../src/platform/state/state.js";
import type { Clock } from "../../src/platform/system/clock.js";
import type { SqlPool, SqlProcess } from "../../src/sql/engine/pool.js";
import type { Layout } from "../../src/sql/files/fields.js";
import type { allTime } from "../../src/sql/files/filter.js";
import type { TableFile } from "./files.js";

type Known = typeof allTime & { layout: Layout };

/** What files' footers say, by their hashes. It is kept only until the memory is wanted. */
export class Shapes {
  #kept?: WeakRef<{ files: Map<string, Known>; layouts: Map<string, Layout> }>;

  constructor(
    private readonly pool: SqlPool,
    private readonly clock: Clock,
  ) {}

  /** Another program's file is read in a process apart from the query's `child`, since it may crash the engine. */
  async of(files: TableFile[], child: SqlProcess, signal: AbortSignal): Promise<(Known | { problem: string })[]> {
    const kept = this.#kept?.deref() ?? { files: new Map<string, Known>(), layouts: new Map<string, Layout>() };
    this.#kept = new WeakRef(kept);
    const problems = new Map<string, { problem: string }>();
    for (const isOwn of [true, false]) {
      for (const some of inChunks(files.filter((file) => file.isOwn === isOwn && !kept.files.has(file.sha256)))) {
        const locals = some.map(({ local = "" }) => local);
        const seen = await (isOwn ? child.call("inspect", locals) : this.pool.inspect(locals, this.clock, signal));
        for (const [at, shape] of seen.entries()) {
          const { sha256 } = some[at] as TableFile;
          if ("problem" in shape) problems.set(sha256, shape);
          else if (shape.isFar) problems.set(sha256, { problem: "it has a time beyond the calendar" });
          else {
            const { width, fields, min_time, max_time } = shape;
            const key = JSON.stringify({ width, fields });
            if (!kept.layouts.has(key)) kept.layouts.set(key, { width, fields });
            kept.files.set(sha256, { layout: kept.layouts.get(key) as Layout, min_time, max_time });
          }
        }
      }
    }
    return files.map(({ sha256 }) => kept.files.get(sha256) ?? (problems.get(sha256) as { problem: string }));
  }
}
