import type { System } from "../../platform/system/system.js";
import { loadStep } from "./load-step.js";
import type { Daemon, Executor, Task } from "./task.js";

export async function perform(task: Task, daemon: Daemon, system: System, signal?: AbortSignal): Promise<unknown> {
  if (task.kind === "run") return new (await import("./run.js")).Run(task, daemon, system, signal).execute();
  if (task.kind === "draft") return (await import("../draft/draft.js")).draft(task.file, task.name, task.options);
  if (task.kind === "doctor") {
    const checks = task.steps.map(
      async (step) => (await (await loadStep(step)).doctor?.(step.options, task.dir, task.isDeployed)) ?? [],
    );
    return (await Promise.all(checks)).flat();
  }
  return Promise.all(task.steps.map(async (step) => (await (await loadStep(step)).check?.(step.options)) ?? []));
}

/** Does tasks in this process, on the given clock and disk, for simulations. A run stops at its next batch. */
export const inThisProcess =
  (system: System): Executor =>
  (task, daemon, signal) =>
    perform(task, daemon as Daemon, system, signal) as never;
