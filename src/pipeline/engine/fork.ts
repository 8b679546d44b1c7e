import { fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { Fault } from "../../../protocol/fault.js";
import type { Executor, ToChild, ToDaemon } from "./task.js";

const here = import.meta.url;
// Under a test runner this file is TypeScript, which a plain Node child cannot load; it gets the built copies.
const entry = new URL(here.endsWith(".ts") ? "../../../dist/src/pipeline/engine/child.js" : "./child.js", here);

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

/** Does a task in a process of its own, so that its memory is given back and it can always be stopped. */
export const inChildProcess: Executor = (task, host, signal) =>
  new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    // It leads a process group, so that stopping it also stops the programs that it has started.
    const child = fork(fileURLToPath(entry), {
      detached: true,
      serialization: "advanced",
      execArgv: ["--max-semi-space-size=4"],
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    let output = "";
    let end: { result?: unknown; fault?: unknown } | undefined;
    const calls = new Set<Promise<void>>();
    const send = (message: ToChild): void => void child.send(message, () => {});
    const kill = (): void => {
      try {
        if (child.pid) process.kill(-child.pid, "SIGKILL");
      } catch {
        // The group has ended already.
      }
    };
    signal?.addEventListener("abort", kill);
    child.stderr?.on("data", (chunk: Buffer) => {
      output = (output + chunk.toString()).slice(-8192);
    });
    child.on("message", (message: ToDaemon) => {
      if (!("call" in message)) {
        end = { result: message.result, fault: message.fault && Fault.fromJSON(message.fault) };
        return kill();
      }
      const method = host?.[message.method] as (...args: unknown[]) => Promise<unknown>;
      const call = method(...message.args)
        .then(
          (value) => send({ reply: message.call, value }),
          (error: unknown) => send({ reply: message.call, fault: Fault.from(error).toJSON() }),
        )
        .finally(() => calls.delete(call));
      calls.add(call);
    });
    child.on("error", reject);
    child.on("exit", kill);
    child.on("close", async (code, killedBy) => {
      signal?.removeEventListener("abort", kill);
      // A commit that has begun ends one way or the other before anyone judges the attempt.
      await Promise.all(calls);
      if (end && !end.fault) resolve(end.result as never);
      else reject(end?.fault ?? died(killedBy ?? `code ${code}`, output));
    });
    send({ task });
  });
