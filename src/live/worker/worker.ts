import { type ChildProcess, fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { Fault, type FaultBody } from "../../../protocol/fault.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Jobs } from "./jobs.js";

// Tests load this file as TypeScript, and a child process can only run the compiled program.
const program = fileURLToPath(
  new URL(import.meta.url.endsWith(".ts") ? "../../../dist/src/live/worker/main.js" : "main.js", import.meta.url),
);

export type Reply = { value: unknown } | { fault: FaultBody };

interface Running {
  child: ChildProcess;
  /** Resolves to the failure of whatever job it had. */
  ended: Promise<Reply>;
  settle?(reply: Reply): void;
}

/** A child process for the work that needs Arrow. It starts when called, and ends after `lingerMs` without a job. */
export class Worker {
  readonly #mutex = new Mutex();
  #running?: Running;
  #linger?: NodeJS.Timeout;
  #closed = false;

  constructor(
    private readonly lingerMs: number,
    private readonly timeoutMs = 3_600_000,
  ) {}

  /** Starts the process ahead of a job that is sure to come. */
  warm(): void {
    if (!this.#closed) this.#running ??= this.#start();
  }

  call<Job extends keyof Jobs>(job: Job, input: Parameters<Jobs[Job]>[0]): Promise<Awaited<ReturnType<Jobs[Job]>>> {
    return this.#mutex.run(async () => {
      clearTimeout(this.#linger);
      this.warm();
      const running = this.#running;
      if (!running) throw new Fault("unavailable", "stopping", "The node is stopping.", "Try again later.");
      const timeout = setTimeout(() => this.#end(), this.timeoutMs);
      const reply = await new Promise<Reply>((settle) => {
        running.settle = settle;
        running.child.send({ job, input }, () => {});
      });
      clearTimeout(timeout);
      this.#linger = setTimeout(() => this.#end(), this.lingerMs).unref();
      if ("fault" in reply) throw Fault.fromJSON(reply.fault);
      return reply.value as never;
    });
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#linger);
    const ended = this.#running?.ended;
    this.#end();
    await ended;
  }

  #end(): void {
    this.#running?.child.kill("SIGKILL");
    this.#running = undefined;
  }

  #start(): Running {
    const child = fork(program, {
      serialization: "advanced",
      execArgv: ["--max-semi-space-size=2", "--max-old-space-size=512", "--expose-gc"],
      env: {},
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    const ended = new Promise<Reply>((resolve) => {
      const gone = (how: unknown): void => {
        const message = `The process that converts writes ended unexpectedly (${how}).`;
        resolve({ fault: new Fault("internal", "worker_ended", message, "If it repeats, see the log.").toJSON() });
      };
      child.on("exit", (code, signal) => gone(signal ?? code)).on("error", gone);
    });
    const running: Running = { child, ended };
    child.on("message", (reply: Reply) => running.settle?.(reply));
    void ended.then((reply) => {
      if (this.#running === running) this.#running = undefined;
      running.settle?.(reply);
    });
    return running;
  }
}
