import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { Child } from "../../platform/children/child.js";
import { ChildPool } from "../../platform/children/pool.js";
import type { Inspection } from "../files/inspect.js";
import type { Limits } from "./database.js";
import type { Jobs } from "./jobs.js";

function crashed(how: string): Fault {
  const remedy =
    how === "SIGILL"
      ? "DuckDB for amd64 needs a processor with AVX2 and BMI2. Give a virtual machine its host's CPU type."
      : "Try again. If it repeats, see the hub's log.";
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

/** Starts SQL processes as they are needed, each with a scratch folder of its own, and keeps one warm. */
export class SqlPool extends ChildPool<Jobs, SqlProcess> {
  constructor(limits: Limits, removeFolder: (folder: string) => Promise<void>) {
    let started = 0;
    function start(): SqlProcess {
      const scratch = path.join(limits.scratch, String(++started));
      const child = new SqlProcess({ ...limits, scratch });
      // What is left is cleared when the node next opens.
      void child.exited.then(() => removeFolder(scratch)).catch(() => {});
      return child;
    }
    super(start, { idleMs: 30_000, keepsOne: true });
  }

  /** A file that crashes the engine is found by halving, and then counts as unreadable like any other. */
  async inspect(files: string[]): Promise<Inspection[]> {
    if (files.length === 0) return [];
    try {
      return await this.call("inspect", files);
    } catch (error) {
      if (!(error instanceof Fault) || !["engine_crashed", "out_of_memory"].includes(error.code)) throw error;
      // If the engine cannot run at all, no file is to blame.
      await this.call("inspect", []);
      if (files.length === 1) return [{ problem: error.message }];
      const half = files.length >>> 1;
      return [...(await this.inspect(files.slice(0, half))), ...(await this.inspect(files.slice(half)))];
    }
  }
}
