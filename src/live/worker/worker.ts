import { Fault } from "../../../protocol/fault.js";
import type { Args, Result } from "../../platform/children/channel.js";
import { Child, type ChildProgram } from "../../platform/children/child.js";
import { ChildPool } from "../../platform/children/pool.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Jobs } from "./jobs.js";

const program: ChildProgram = {
  path: "src/live/worker/main.js",
  nodeFlags: ["--max-semi-space-size=2", "--max-old-space-size=512", "--expose-gc"],
  died(how) {
    const message = `The process that converts writes ended unexpectedly (${how}).`;
    return new Fault("internal", "worker_ended", message, "If it repeats, see the log.");
  },
};

/** A child process for the work that needs Arrow, one job at a time. It ends after `idleMs` without one. */
export class Worker extends ChildPool<Jobs> {
  readonly #mutex = new Mutex();

  constructor(
    idleMs: number,
    private readonly timeoutMs = 3_600_000,
  ) {
    super(() => new Child(program), { idleMs });
  }

  override call<Name extends keyof Jobs>(job: Name, ...args: Args<Jobs, Name>): Result<Jobs, Name> {
    return this.#mutex.run(() =>
      this.use((child) => {
        const timeout = setTimeout(() => child.kill(program.died("it took too long", "")), this.timeoutMs);
        return child.call(job, ...args).finally(() => clearTimeout(timeout));
      }),
    );
  }
}
