import { Fault } from "../../../protocol/fault.js";
import type { Items, Job } from "../../platform/items.js";
import type { Segment } from "./segment.js";

export const flushing: Job = {
  does: "flush",
  limitMs: Number.POSITIVE_INFINITY,
  retryMs: [1000, 60_000],
  remedy:
    "Check that its folder in data/ is a folder that this user can write. Its rows are safe in buffer/ meanwhile.",
  holdsRows: true,
};

const mostSegments = 2000;

/** The segments, each of one table, that could not be flushed. They wait here, so that other tables' rows go on. */
export class Waiting {
  readonly #tables = new Map<string, { segments: Segment[]; bytes: number }>();

  constructor(
    private readonly items: Items,
    private readonly maxBytes: number,
  ) {}

  get segments(): Segment[] {
    return [...this.#tables.values()].flatMap(({ segments }) => segments);
  }

  /** Why the first of the tables waits. */
  get fault(): Fault | undefined {
    const [first] = this.items.list(flushing);
    return first && Fault.fromJSON({ ...first.fault, message: `Cannot flush ${first.item}: ${first.fault.message}` });
  }

  get retryMs(): number {
    return this.#tables.size > 0 ? this.items.waitMs(flushing) : Number.POSITIVE_INFINITY;
  }

  async add(table: string, segment: Segment, fault: Fault): Promise<void> {
    const line = this.#tables.get(table) ?? { segments: [], bytes: 0 };
    this.#tables.set(table, line);
    line.segments.push(segment);
    line.bytes += segment.size;
    await this.items.attempt(flushing, { name: table, table }, () => Promise.reject(flushFault(fault)));
  }

  /** Refuses more rows for a table that has had its share of the buffer. */
  checkRoom(table: string): void {
    const line = this.#tables.get(table);
    if (!line) return;
    const all = [...this.#tables.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    if (line.bytes < this.maxBytes / 4 && line.segments.length < mostSegments && all < this.maxBytes) return;
    const cause = this.items.list(flushing).find(({ item }) => item === table)?.fault.message;
    const message = `The write buffer is full for ${table}, which cannot be flushed: ${cause}`;
    throw new Fault("unavailable", "buffer_full", message, flushing.remedy, { details: { retry_after: 10 } });
  }

  /** Tries each table whose turn has come, up to its first failure. That segment goes last, in case it is the cause. */
  async retry(flush: (segment: Segment) => Promise<void>, isAsked: boolean): Promise<void> {
    const round = this.items.round(flushing, { isAsked });
    for (const [table, line] of this.#tables) {
      await round.attempt({ name: table, table }, async () => {
        for (let segment = line.segments[0]; segment; segment = line.segments[0]) {
          try {
            await flush(segment);
          } catch (error) {
            line.segments.push(...line.segments.splice(0, 1));
            throw flushFault(Fault.from(error));
          }
          line.segments.shift();
          line.bytes -= segment.size;
        }
        this.#tables.delete(table);
      });
    }
    await round.end();
  }
}

/** The store's own remedy is for whoever names a file, and nobody names these. */
function flushFault(fault: Fault): Fault {
  return fault.kind === "conflict" ? new Fault(fault.kind, fault.code, fault.message, flushing.remedy) : fault;
}
