import { Fault } from "../../../protocol/fault.js";
import { Child, type ChildProgram, frugal } from "../../platform/children/child.js";
import type { Daemon, Task } from "./task.js";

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
  nodeFlags: ["--max-semi-space-size=4", "--v8-pool-size=2"],
  runsUserCode: true,
  died,
};

export interface Plugins {
  dir: string;
  names: string[];
}

export interface Jobs {
  perform(id: number, task: Task, plugins: Plugins): Promise<unknown>;
  /** Ends a task at its next batch. */
  stop(id: number): void;
  residentBytes(): number;
}

export interface Parent {
  tell(id: number, method: keyof Daemon, args: unknown[]): Promise<unknown>;
}

/** The child process in which tasks are done. */
export class RunProcess extends Child<Jobs> {
  /** `tasks` has the daemon's side of each one that is going on. */
  constructor(
    readonly isFrugal = false,
    readonly tasks = new Map<number, Daemon | undefined>(),
  ) {
    const parent: Parent = {
      async tell(id, method, args) {
        const daemon = tasks.get(id);
        return daemon && Reflect.apply(daemon[method], daemon, args);
      },
    };
    super(isFrugal ? { ...program, ...frugal } : program, parent);
  }
}
