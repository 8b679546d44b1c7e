import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { Child } from "../../platform/children/child.js";
import { ChildPool } from "../../platform/children/pool.js";
import { withinTime } from "../../platform/items.js";
import type { Clock } from "../../platform/system/clock.js";
import type { Inspection } from "../files/inspect.js";
import type { Limits } from "./database.js";
import type { Jobs } from "./jobs.js";

const footersMs = 60_000;
/** What a small, busy machine still reads or merges of a file. */
export const slowestBytesPerMs = 200;

function crashed(how: string): Fault {
  const remedy =
    how === "SIGILL"
      ? "DuckDB for amd64 needs a processor with AVX2 and BMI2. Give a virtual machine its host's CPU type."
      : "Try again. If it repeats, see the log.";
  return new Fault("internal", "engine_crashed", `The SQL engine's process ended unexpectedly (${how}).`, remedy);
}

/** A child process that holds DuckDB. DuckDB cannot be interrupted everywhere; a process can. */
export class SqlProcess extends Child<Jobs> {
  constructor(readonly limits: Limits) {
    // Queries yield the processor to receiving.
    const program = { path: "src/sql/engine/main.js", nodeFlags: ["--max-semi-space-size=8"], niceness: 7 };
    super({ ...program, args: [JSON.stringify(limits)], died: crashed });
  }
}

/** Starts SQL processes as they are needed, each with a scratch folder of its own, and may keep one warm. */
export class SqlPool extends ChildPool<Jobs, SqlProcess> {
  readonly staysWarm: boolean;

  constructor(limits: Limits, removeFolder: (folder: string) => Promise<void>, staysWarm = true) {
    let started = 0;
    function start(): SqlProcess {
      const scratch = path.join(limits.scratch, String(++started));
      const child = new SqlProcess({ ...limits, scratch });
      // What is left is cleared when the node next opens.
      void child.exited.then(() => removeFolder(scratch)).catch(() => {});
      return child;
    }
    super(start, { idleMs: 30_000, keepsOne: staysWarm });
    this.staysWarm = staysWarm;
  }

  /** A file that crashes the engine, or takes too much time or memory, counts as unreadable like any other. */
  async inspect(files: string[], clock: Clock, signal?: AbortSignal): Promise<Inspection[]> {
    if (files.length === 0) return [];
    const seen = await this.#read(footersMs, clock, signal, (child) => child.call("inspect", files));
    if (Array.isArray(seen)) return seen;
    if (files.length === 1) return [seen];
    const singly: Inspection[] = [];
    for (const file of files) singly.push(...(await this.inspect([file], clock, signal)));
    return singly;
  }

  inspectFully(
    local: string,
    { sha256, size, layout_id }: { sha256: string; size: number; layout_id: number | null },
    clock: Clock,
  ): Promise<Inspection> {
    const limitMs = footersMs + size / slowestBytesPerMs;
    return this.#read(limitMs, clock, undefined, (child) =>
      child.call("inspectFully", local, sha256, layout_id === null),
    );
  }

  async #read<T>(
    limitMs: number,
    clock: Clock,
    signal: AbortSignal | undefined,
    work: (child: SqlProcess) => Promise<T>,
  ): Promise<T | { problem: string }> {
    try {
      return await this.use((child) =>
        withinTime(clock, { limitMs, signal, remedy: "Write it as smaller files." }, (bound) =>
          child.within(bound, () => work(child)),
        ),
      );
    } catch (error) {
      const isOfFile =
        error instanceof Fault && ["engine_crashed", "out_of_memory", "item_timeout"].includes(error.code);
      if (!isOfFile || signal?.aborted) throw error;
      // If the engine cannot run at all, no file is to blame.
      await this.call("inspect", []);
      return { problem: error.message };
    }
  }
}
