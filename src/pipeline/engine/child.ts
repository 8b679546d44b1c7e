// The entry point of a run's process.
import { Fault } from "../../../protocol/fault.js";
import { giveUp, serveParent } from "../../platform/children/serve.js";
import { realSystem } from "../../platform/system/system.js";
import { usePlugins } from "../plugins/plugins.js";
import { perform } from "./perform.js";
import type { Plugins } from "./processes.js";
import type { Daemon, Task } from "./task.js";

const daemon: Daemon = {
  commit: (...args) => parent.call("commit", ...args),
  ask: (...args) => parent.call("ask", ...args),
  log: (...args) => parent.call("log", ...args),
};
let pluginsLoaded: Promise<unknown> | undefined;
const parent = serveParent<Daemon>({
  async perform(task: Task, { dir, names }: Plugins) {
    pluginsLoaded ??= usePlugins(dir, names);
    await pluginsLoaded;
    return { result: await perform(task, daemon, realSystem), residentBytes: process.memoryUsage.rss() };
  },
});
process.on("uncaughtException", (error) => giveUp(Fault.from(error)));
