// A node that a test opens in its own process does its children's jobs there too, since starting a child takes longer
// than most tests. A node that was started as a process has real children, and so has a test that asks for them.
import childProcess, { type ChildProcess } from "node:child_process";
import { EventEmitter } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import v8 from "node:v8";
import { onTestFinished, vi } from "vitest";
import type { Fault } from "../../protocol/fault.js";
import { inThisProcess } from "../../src/pipeline/engine/perform.js";
import { RunProcesses } from "../../src/pipeline/engine/processes.js";
import { Channel, type Message } from "../../src/platform/children/channel.js";
import { realSystem } from "../../src/platform/system/system.js";

interface Program {
  jobs: object;
  faultOf(error: unknown): Fault;
}

const programs: Record<string, (args: string[]) => Promise<Program>> = {
  "src/sql/engine/main.js": async ([limits = ""]) => {
    const { Database } = await import("../../src/sql/engine/database.js");
    const { Jobs } = await import("../../src/sql/engine/jobs.js");
    const { faultOf } = await import("../../src/sql/faults.js");
    return { jobs: new Jobs(new Database(JSON.parse(limits))), faultOf };
  },
  "src/live/converter/main.js": async () => {
    const { jobs } = await import("../../src/live/converter/jobs.js");
    const { faultOf } = await import("../../src/table/rows/write.js");
    return { jobs, faultOf };
  },
};

/** As it would arrive in another process. */
const copyOf = <T>(value: T): T => v8.deserialize(v8.serialize(value));

/** A job cannot be interrupted here, so a killed child ends when its job does. */
function childHere(program: Promise<Program>): ChildProcess {
  const child = new EventEmitter();
  let isKilled = false;
  const reply = (message: Message): unknown => isKilled || child.emit("message", copyOf(message));
  const channel = program.then(({ jobs, faultOf }) => new Channel(reply, jobs, { faultOf }));
  return Object.assign(child, {
    send(message: Message) {
      const copy = copyOf(message);
      void channel.then((open) => isKilled || open.receive(copy));
    },
    kill() {
      if (!isKilled) void channel.then((open) => open.answered()).then(() => child.emit("close", null, "SIGKILL"));
      isKilled = true;
    },
  }) as unknown as ChildProcess;
}

const real = { fork: childProcess.fork, execute: RunProcesses.prototype.execute };
let areReal = false;

/** For a test of what only a process has: a limit on its memory, a crash, or being stopped in the middle of a job. */
export function useRealChildren(): void {
  areReal = true;
  onTestFinished(() => {
    areReal = false;
  });
}

export function keepChildrenHere(): void {
  const runHere = inThisProcess(realSystem);
  vi.spyOn(RunProcesses.prototype, "execute").mockImplementation(function (this: RunProcesses, ...args) {
    return areReal ? real.execute.apply(this, args) : runHere(...args);
  });
  vi.spyOn(childProcess, "fork").mockImplementation((file, args, options) => {
    const start = Object.entries(programs).find(([name]) => String(file).endsWith(name))?.[1];
    return start && !areReal ? childHere(start(args as string[])) : real.fork(file, args, options);
  });
  syncBuiltinESMExports();
}
