// The child's side of `Child`.
import "../system/slow-connect.js";
import type { Fault } from "../../../protocol/fault.js";
import { Channel, type JobHooks, type Message } from "./channel.js";

const send = (message: Message): void => void process.send?.(message, () => {});

/** Has the parent end this process, and fail its jobs with `reason`. */
export const giveUp = (reason: Fault): void => send({ fatal: reason.toJSON() });

/** Does `jobs` for the parent until that goes away. Returns the way to call the parent. */
export function serveParent<Parent>(jobs: object | Promise<object>, hooks?: JobHooks): Channel<Parent> {
  const channel = new Channel<Parent>(send, jobs, hooks);
  process.on("message", (message: Message) => channel.receive(message));
  // A terminal or a service manager signals every process at once. The parent decides when this one stops.
  process.on("SIGINT", () => {}).on("SIGTERM", () => {});
  // `exit` would wait for native work, and leave behind what this process has started.
  process.on("disconnect", () => {
    try {
      process.kill(-process.pid, "SIGKILL");
    } catch {
      process.kill(process.pid, "SIGKILL");
    }
  });
  return channel;
}
