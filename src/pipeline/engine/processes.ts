import { Fault } from "../../../protocol/fault.js";
import { Child, type ChildProgram, stopping } from "../../platform/children/child.js";
import { ChildPool } from "../../platform/children/pool.js";
import type { Clock } from "../../platform/system/clock.js";
import type { Daemon, Task, Tasks } from "./task.js";

function died(how: string, output: string): Fault {
  if (/heap out of memory/.test(output)) {
    return new Fault(
      "too_large",
      "out_of_memory",
      "The run used up its process's memory.",
      "Have it hold fewer rows at once.",
    );
  }
  const message = `The run's process ended with ${how}. ${output.trim().slice(-500)}`.trim();
  return new Fault("unavailable", "run_died", message, "It is tried again. If it repeats, look for a lack of memory.");
}

const program: ChildProgram = {
  path: "src/pipeline/engine/child.js",
  nodeFlags: ["--max-semi-space-size=4"],
  runsUserCode: true,
  died,
};

/** Runs that are closer together than this share a process, which saves each of them starting one. */
const warmMs = 75_000;
/** A process that has grown past this is ended, since only that gives its memory back. */
const warmBytes = 160e6;

export interface Plugins {
  dir: string;
  names: string[];
}

interface Jobs {
  perform(task: Task, plugins: Plugins): { result: never; residentBytes: number };
}

class RunProcess extends Child<Jobs> {
  /** `daemon` is filled in anew for each task. */
  constructor(readonly daemon: Partial<Daemon> = {}) {
    super(program, daemon);
  }
}

/** Does each task in a process that does nothing else meanwhile, so that stopping it stops no other. */
export class RunProcesses {
  readonly #pool = new ChildPool<Jobs, RunProcess>(() => new RunProcess(), { idleMs: warmMs, mostIdle: 1 });
  #lastRunAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly plugins: Plugins,
    private readonly clock: Clock,
  ) {}

  async execute<T extends Task>(task: T, daemon?: Daemon, signal?: AbortSignal): Promise<Tasks[T["kind"]]["result"]> {
    signal?.throwIfAborted();
    // Modules that a user's code loads, and programs that it starts, must not outlast its run.
    const canShare = task.kind === "run" && !task.plan.runsUserCode;
    const child = canShare ? this.#pool.take() : this.#pool.start();
    Object.assign(child.daemon, daemon);
    const stop = (): void => child.kill(stopping());
    signal?.addEventListener("abort", stop);
    let staysWarm = false;
    try {
      const { result, residentBytes } = await child.call("perform", task, this.plugins);
      staysWarm = canShare && this.#isFrequent() && residentBytes <= warmBytes;
      return result;
    } finally {
      signal?.removeEventListener("abort", stop);
      if (staysWarm) this.#pool.giveBack(child);
      else {
        stop();
        // A commit that has begun ends one way or the other before anyone judges the attempt.
        await child.exited;
      }
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #isFrequent(): boolean {
    const before = this.#lastRunAt;
    this.#lastRunAt = this.clock.elapsed();
    return this.#lastRunAt - before < warmMs;
  }
}
