import childProcess from "node:child_process";
import { EventEmitter } from "node:events";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { jobs } from "../../../src/live/converter/jobs.js";
import type { Message } from "../../../src/platform/children/channel.js";
import { Database, type Limits } from "../../../src/sql/engine/database.js";
import { Jobs } from "../../../src/sql/engine/jobs.js";
import { faultOf } from "../../../src/sql/faults.js";
import { largeWriter } from "../../../src/table/writers/large.js";
import { followRecipe, makeRecipe } from "../../../src/table/writers/recipe-work.js";
import { real } from "./real-files.js";
import { diskOf, later } from "./stage.js";

type Call = Extract<Message, { call: number }>;

/** A child process that answers each call from inside this one. */
function inProcess(
  fileOf: (call: Call) => string,
  work: (call: Call) => unknown,
  toFault: (error: unknown) => Fault,
): EventEmitter {
  const child = new EventEmitter();
  let killed = false;
  function send(call: Call): void {
    later(diskOf(fileOf(call)), () => (killed ? undefined : work(call)))
      .then(
        (value) => ({ value }),
        (error: unknown) => ({ fault: toFault(error).toJSON() }),
      )
      .then((outcome) => killed || child.emit("message", { reply: call.call, ...outcome }));
  }
  function kill(): void {
    if (!killed) queueMicrotask(() => child.emit("close", null, "SIGKILL"));
    killed = true;
  }
  return Object.assign(child, { send, kill });
}

/** Starting a process takes longer than a whole seed, so the workers' real jobs run here. */
export function simulateChildren(root: string): void {
  const limits = { memory: 1e9, spill: 1e9, readable: [root], scratch: path.join(root, "sql") };
  // Two queries in one DuckDB would conflict over their views, and opening one is slow, so workers hand theirs on.
  const spares: Jobs[] = [];

  function sqlWorker({ scratch }: Limits): EventEmitter {
    let own: Jobs | undefined;
    function handOn(): void {
      if (own) spares.push(own);
      own = undefined;
    }
    diskOf(scratch)?.owner?.life.onEnd(handOn);
    const work = async ({ method, args }: Call): Promise<unknown> => {
      real.mkdirSync(scratch, { recursive: true });
      if (!own) {
        const spare = spares.pop();
        // Its last worker may have been killed in the middle of a query.
        await spare?.finish();
        own = spare ?? new Jobs(new Database(limits));
      }
      return Reflect.apply(Reflect.get(own, method), own, args);
    };
    return inProcess(() => scratch, work, faultOf).on("close", handOn);
  }

  function flushWorker(): EventEmitter {
    const inputOf = ({ args }: Call): Parameters<typeof jobs.flush>[0] => args[0] as never;
    return inProcess(
      (call) => inputOf(call).file,
      (call) => jobs.flush(inputOf(call)),
      Fault.from,
    );
  }

  function recipeWorker(): EventEmitter {
    const fileOf = ({ method, args }: Call): string => (method === "make" ? `${(args[0] as string[])[0]}` : "");
    const work = ({ method, args }: Call): unknown =>
      Reflect.apply(method === "make" ? makeRecipe : followRecipe, undefined, [largeWriter, ...args]);
    return inProcess(fileOf, work, Fault.from);
  }

  Reflect.set(childProcess, "fork", (program: string, args: string[]) => {
    if (program.endsWith("src/sql/engine/main.js")) return sqlWorker(JSON.parse(args[0] ?? ""));
    if (program.endsWith("src/live/converter/main.js")) return flushWorker();
    if (program.endsWith("src/table/writers/recipe-main.js")) return recipeWorker();
    throw new Error(`The simulator cannot start ${program}.`);
  });
}
