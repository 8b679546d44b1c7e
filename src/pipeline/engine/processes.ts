import { Fault } from "../../../protocol/fault.js";
import { Child, type ChildProgram, stopping } from "../../platform/children/child.js";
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

/** Does a task in a process of its own, so that its memory is given back and it can always be stopped. */
export const inChildProcess = async <T extends Task>(
  task: T,
  daemon?: Daemon,
  signal?: AbortSignal,
  plugins = { dir: "", names: [] as string[] },
): Promise<Tasks[T["kind"]]["result"]> => {
  signal?.throwIfAborted();
  const child = new Child<{ perform(task: Task, dir: string, plugins: string[]): never }>(program, daemon);
  const kill = (): void => child.kill(stopping());
  signal?.addEventListener("abort", kill);
  try {
    return await child.call("perform", task, plugins.dir, plugins.names);
  } finally {
    signal?.removeEventListener("abort", kill);
    kill();
    // A commit that has begun ends one way or the other before anyone judges the attempt.
    await child.exited;
  }
};
