// The entry point of a run's process.
import { Fault } from "../../../protocol/fault.js";
import { giveUp, serveParent } from "../../platform/children/serve.js";
import { expectFreeing } from "../../platform/system/buffers.js";
import { realSystem } from "../../platform/system/system.js";
import { usePlugins } from "../plugins/plugins.js";
import { perform } from "./perform.js";
import type { Jobs, Parent } from "./run-process.js";
import type { Daemon } from "./task.js";

const daemonOf = (id: number): Daemon => ({
  commit: (...args) => parent.call("tell", id, "commit", args) as Promise<void>,
  ask: (...args) => parent.call("tell", id, "ask", args),
  log: (...args) => parent.call("tell", id, "log", args) as Promise<void>,
});

const stops = new Map<number, AbortController>();
let pluginsLoaded: Promise<unknown> | undefined;

const jobs: Jobs = {
  async perform(id, task, { dir, names }) {
    const stop = new AbortController();
    stops.set(id, stop);
    try {
      pluginsLoaded ??= usePlugins(dir, names);
      await pluginsLoaded;
      return await perform(task, daemonOf(id), realSystem, stop.signal);
    } finally {
      stops.delete(id);
    }
  },
  stop: (id) => stops.get(id)?.abort(),
  residentBytes: () => process.memoryUsage.rss(),
};
expectFreeing();
const parent = serveParent<Parent>(jobs);
process.on("uncaughtException", (error) => giveUp(Fault.from(error)));
