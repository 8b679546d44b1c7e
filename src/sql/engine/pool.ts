import { type ChildProcess, fork } from "node:child_process";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { Fault, type FaultBody } from "../../../protocol/fault.js";
import type { Inspection } from "../files/inspect.js";
import type { Limits } from "./database.js";
import type { Jobs } from "./jobs.js";

// Tests load this file as TypeScript, and a child process can only run the compiled program.
const program = fileURLToPath(
  new URL(import.meta.url.endsWith(".ts") ? "../../../dist/src/sql/engine/main.js" : "main.js", import.meta.url),
);
const spareMs = 30_000;

export type Reply = { value: unknown } | { fault: FaultBody; fatal?: boolean };
type Result<Job extends keyof Jobs> = Promise<Awaited<ReturnType<Jobs[Job]>>>;

/** A child process that holds DuckDB and does one job at a time. */
export class Worker {
  readonly #child: ChildProcess;
  readonly exited: Promise<void>;
  #waiting?: { resolve(value: unknown): void; reject(fault: Fault): void };
  /** Why it takes no more jobs. */
  ended?: Fault;

  constructor(readonly limits: Limits) {
    this.#child = fork(program, [JSON.stringify(limits)], {
      serialization: "advanced",
      execArgv: ["--max-semi-space-size=8"],
      env: {},
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    // Queries yield the processor to receiving.
    if (this.#child.pid) os.setPriority(this.#child.pid, Math.min(19, os.getPriority() + 7));
    this.#child.on("message", (reply: Reply) => {
      if ("value" in reply) this.#waiting?.resolve(reply.value);
      else if (reply.fatal) this.kill(Fault.fromJSON(reply.fault));
      else this.#waiting?.reject(Fault.fromJSON(reply.fault));
    });
    this.exited = new Promise((resolve) => {
      const gone = (how: unknown): void => {
        const message = `The SQL engine's process ended unexpectedly (${how}).`;
        const remedy =
          how === "SIGILL"
            ? "DuckDB for amd64 needs a processor with AVX2 and BMI2. Give a virtual machine its host's CPU type."
            : "Try again. If it repeats, see the hub's log.";
        this.kill(new Fault("internal", "engine_crashed", message, remedy));
        resolve();
      };
      this.#child.on("exit", (code, signal) => gone(signal ?? code)).on("error", gone);
    });
  }

  call<Job extends keyof Jobs>(job: Job, ...args: Parameters<Jobs[Job]>): Result<Job> {
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve: resolve as (value: unknown) => void, reject };
      this.#child.send({ job, args });
    });
  }

  /** Ends the process, and fails its job with `reason`. DuckDB cannot be interrupted everywhere; a process can. */
  kill(reason: Fault): void {
    this.ended ??= reason;
    this.#child.kill("SIGKILL");
    this.#waiting?.reject(this.ended);
  }
}

const stopping = (): Fault => new Fault("unavailable", "stopping", "The hub is stopping.", "Try again later.");

/** Starts workers as they are needed, and keeps one warm. */
export class Workers {
  readonly #all = new Set<Worker>();
  #idle: Worker[] = [];
  #trim?: NodeJS.Timeout;
  #started = 0;
  #closed = false;

  constructor(
    private readonly limits: Limits,
    private readonly removeFolder: (folder: string) => Promise<void>,
  ) {}

  take(): Worker {
    if (this.#closed) throw stopping();
    this.#idle = this.#idle.filter((worker) => !worker.ended);
    return this.#idle.pop() ?? this.#start();
  }

  giveBack(worker: Worker): void {
    if (worker.ended) return;
    this.#idle.push(worker);
    this.#trim ??= setTimeout(() => {
      for (const spare of this.#idle.slice(0, -1)) spare.kill(stopping());
    }, spareMs).unref();
    this.#trim.refresh();
  }

  /** Has a worker ready before it is asked for. */
  warm(): void {
    if (!this.#closed && [...this.#all].every((worker) => worker.ended)) this.giveBack(this.#start());
  }

  async call<Job extends keyof Jobs>(job: Job, ...args: Parameters<Jobs[Job]>): Result<Job> {
    const worker = this.take();
    try {
      return await worker.call(job, ...args);
    } finally {
      this.giveBack(worker);
    }
  }

  /** A file that crashes the engine is found by halving, and then counts as unreadable like any other. */
  async inspect(files: string[]): Promise<Inspection[]> {
    if (files.length === 0) return [];
    try {
      return await this.call("inspect", files);
    } catch (error) {
      if (!(error instanceof Fault) || !["engine_crashed", "out_of_memory"].includes(error.code)) throw error;
      // If the engine cannot run at all, no file is to blame.
      await this.call("inspect", []);
      if (files.length === 1) return [{ problem: error.message }];
      const half = files.length >>> 1;
      return [...(await this.inspect(files.slice(0, half))), ...(await this.inspect(files.slice(half)))];
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#trim);
    for (const worker of this.#all) worker.kill(stopping());
    await Promise.all([...this.#all].map((worker) => worker.exited));
  }

  #start(): Worker {
    const scratch = path.join(this.limits.scratch, String(++this.#started));
    const worker = new Worker({ ...this.limits, scratch });
    this.#all.add(worker);
    void worker.exited.then(async () => {
      this.#all.delete(worker);
      // What is left is cleared when the node next opens.
      await this.removeFolder(scratch).catch(() => {});
    });
    return worker;
  }
}
