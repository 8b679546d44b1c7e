// The entry point of a run's process.
import { Fault } from "../../../protocol/fault.js";
import { giveUp, serveParent } from "../../platform/children/serve.js";
import { realSystem } from "../../platform/system/system.js";
import { usePlugins } from "../plugins/plugins.js";
import { perform } from "./perform.js";
import type { Host, Task } from "./task.js";

const host: Host = {
  commit: (...args) => daemon.call("commit", ...args),
  ask: (...args) => daemon.call("ask", ...args),
  log: (...args) => daemon.call("log", ...args),
};
const daemon = serveParent<Host>({
  async perform(task: Task, dir: string, plugins: string[]) {
    await usePlugins(dir, plugins);
    return perform(task, host, realSystem);
  },
});
process.on("uncaughtException", (error) => giveUp(Fault.from(error)));
