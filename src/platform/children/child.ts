import { type ChildProcess, fork } from "node:child_process";
import os from "node:os";
import { fileURLToPath } from "node:url";
import { Fault } from "../../../protocol/fault.js";
import { built } from "../package.js";
import { type Args, Channel, type Message, type Result } from "./channel.js";

export interface ChildProgram {
  /** The entry point, by its path in the source tree. It calls `serveParent`. */
  path: string;
  args?: string[];
  nodeFlags: string[];
  /** Added to its environment. */
  env?: Record<string, string>;
  /** How far it yields the processor to the daemon, as for `nice`. */
  niceness?: number;
  /** It gets the daemon's environment, its standard error is kept for `died`, and what it starts ends with it. */
  runsUserCode?: boolean;
  /** The failure of its jobs when it ends by itself. `how` is a signal's name, an exit code or an error. */
  died(how: string, output: string): Fault;
}

const keptOutput = 8192;

/** A process for heavy work. It gives its memory back when it ends, and can always be stopped. */
export class Child<Jobs> {
  /** Resolves once the process is gone, and its calls to `parent` have been carried out. */
  readonly exited: Promise<void>;
  /** Why it takes no more jobs. */
  ended?: Fault;
  readonly #process: ChildProcess;
  readonly #channel: Channel<Jobs>;

  /** `parent` has the methods that the child may call. */
  constructor(
    private readonly program: ChildProgram,
    parent: object = {},
  ) {
    const { path, args = [], nodeFlags, env, niceness, runsUserCode = false } = program;
    const child = fork(fileURLToPath(built(path)), args, {
      serialization: "advanced",
      execArgv: nodeFlags,
      detached: runsUserCode,
      env: { ...(runsUserCode && process.env), ...env },
      stdio: ["ignore", "ignore", runsUserCode ? "pipe" : "inherit", "ipc"],
    });
    this.#process = child;
    this.#channel = new Channel((message) => child.send(message, () => {}), parent);
    if (niceness && child.pid) os.setPriority(child.pid, Math.min(19, os.getPriority() + niceness));

    let output = "";
    child.stderr?.on("data", (chunk: Buffer) => {
      output = (output + chunk.toString()).slice(-keptOutput);
    });
    child.on("message", (message: Message) => {
      // A user's code shares the channel, and some libraries send "ready" to whatever started them.
      if (typeof message !== "object" || message === null) return;
      if ("fatal" in message) this.kill(Fault.fromJSON(message.fatal));
      else this.#channel.receive(message);
    });
    // What it started would keep its standard error open.
    child.on("exit", () => this.#signal());
    this.exited = new Promise<string>((resolve) => {
      child.on("close", (code, signal) => resolve(signal ?? `code ${code}`));
      child.on("error", (error) => resolve(error.message));
    }).then((how) => {
      this.#end(program.died(how, output));
      return this.#channel.answered();
    });
  }

  call<Name extends keyof Jobs & string>(job: Name, ...args: Args<Jobs, Name>): Result<Jobs, Name> {
    return this.ended ? Promise.reject(this.ended) : this.#channel.call(job, ...args);
  }

  /** Ends the process if `signal` aborts during `work`. */
  async within<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const stop = (): void => this.kill(Fault.from(signal?.reason));
    signal?.addEventListener("abort", stop);
    try {
      return await work();
    } finally {
      signal?.removeEventListener("abort", stop);
    }
  }

  /** Ends the process, and fails its jobs with `reason`. */
  kill(reason: Fault): void {
    if (!this.ended) this.#signal();
    this.#end(reason);
  }

  #end(reason: Fault): void {
    this.ended ??= reason;
    this.#channel.fail(this.ended);
  }

  #signal(): void {
    const { pid } = this.#process;
    try {
      if (this.program.runsUserCode && pid) process.kill(-pid, "SIGKILL");
      else this.#process.kill("SIGKILL");
    } catch {
      // The group has ended already.
    }
  }
}

export const stopping = (): Fault => new Fault("unavailable", "stopping", "The node is stopping.", "Try again later.");

/** For a process that stays for long and has little to do at a time. It saves about a third of its memory. */
export const frugal: Pick<ChildProgram, "nodeFlags" | "env"> = {
  nodeFlags: [
    ...["--max-semi-space-size=1", "--optimize-for-size", "--single-threaded"],
    ...["--no-wasm-tier-up", "--no-wasm-dynamic-tiering", "--wasm-lazy-validation"],
  ],
  // Otherwise glibc keeps what has been freed, in a heap for each thread.
  env: { MALLOC_ARENA_MAX: "1", MALLOC_MMAP_THRESHOLD_: "65536" },
};
