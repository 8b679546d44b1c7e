// The entry point of a run's process.
import { Fault } from "../../../protocol/fault.js";
import { realSystem } from "../../platform/system/system.js";
import { perform } from "./perform.js";
import type { Host, ToChild, ToDaemon } from "./task.js";

const waiting = new Map<number, { resolve(value: unknown): void; reject(fault: Fault): void }>();
let calls = 0;

const send = (message: ToDaemon): void => void process.send?.(message);
const remote =
  (method: keyof Host) =>
  (...args: unknown[]): Promise<never> =>
    new Promise((resolve, reject) => {
      waiting.set(++calls, { resolve, reject });
      send({ call: calls, method, args });
    });
const host: Host = { commit: remote("commit"), ask: remote("ask"), log: remote("log") };
const fail = (error: unknown): void => send({ fault: Fault.from(error).toJSON() });

process.on("message", (message: ToChild) => {
  if ("task" in message) {
    perform(message.task, host, realSystem).then((result) => send({ result }), fail);
    return;
  }
  const call = waiting.get(message.reply);
  waiting.delete(message.reply);
  if (message.fault) call?.reject(Fault.fromJSON(message.fault));
  else call?.resolve(message.value);
});
process.on("uncaughtException", fail);
// A service manager signals every process of the service. The daemon decides when this one stops.
process.on("SIGTERM", () => {});
process.on("disconnect", () => process.kill(-process.pid, "SIGKILL"));
