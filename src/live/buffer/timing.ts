import type { Node } from "../../platform/module.js";
import type { Rows } from "../../table/rows/rows.js";

/** A hub's rows must answer queries within a second. A spoke's link prefers fewer, larger files. */
const usualAgeMs = { hub: 250, spoke: 30_000 };
/** An urgent write is flushed at once, but a stream of them no more often than this. */
const urgentEveryMs = 500;
/** A batch flushes the buffer itself. The age is for when none goes, so it must not come first. */
const afterBatchMs = 5000;

/** When buffered writes are due to be flushed. An explicit `ingest.flush_age` wins over the link's pace. */
export class FlushTiming {
  /** Unset where it has no say. */
  readonly pace: Node["pace"];
  #urgentFlushedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly node: Node,
    private readonly explicitAgeMs: number | undefined,
  ) {
    this.pace = explicitAgeMs === undefined ? node.pace : undefined;
  }

  isUrgent(tables: Pick<Rows, "table">[]): boolean {
    return tables.some(({ table }) => this.pace?.isUrgent(table));
  }

  /** For writes of which the oldest came at `openedAt`, if there are any. */
  dueAt(openedAt: number | undefined, lane: "usual" | "urgent"): number {
    if (openedAt === undefined) return Number.POSITIVE_INFINITY;
    if (lane === "urgent") return this.#urgentFlushedAt + urgentEveryMs;
    return openedAt + this.ageMs;
  }

  /** How long what is not urgent may wait. */
  get ageMs(): number {
    const batchMs = this.pace?.batchMs ? this.pace.batchMs + afterBatchMs : 0;
    return this.explicitAgeMs ?? Math.max(usualAgeMs[this.node.role], batchMs);
  }

  noteUrgentFlush(): void {
    this.#urgentFlushedAt = this.node.system.clock.elapsed();
  }
}
