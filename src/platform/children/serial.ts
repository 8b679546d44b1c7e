import { Mutex } from "../system/mutex.js";
import type { Args, Result } from "./channel.js";
import { Child, type ChildProgram } from "./child.js";
import { ChildPool } from "./pool.js";

interface SerialOptions {
  /** The child ends after this long without a job. */
  idleMs: number;
  timeoutMs: number;
  /** For a child that a failed job may leave in any state. */
  endsOnFailure?: boolean;
}

/** One child process, which starts when it is needed and does one job at a time. */
export class SerialChild<Jobs> extends ChildPool<Jobs> {
  readonly #mutex = new Mutex();

  constructor(
    private readonly program: ChildProgram,
    private readonly serial: SerialOptions,
  ) {
    super(() => new Child(program), { idleMs: serial.idleMs });
  }

  override call<Name extends keyof Jobs & string>(job: Name, ...args: Args<Jobs, Name>): Result<Jobs, Name> {
    const { program, serial } = this;
    return this.#mutex.run(() =>
      this.use((child) => {
        const timeout = setTimeout(() => child.kill(program.died("it took too long", "")), serial.timeoutMs);
        const result = child.call(job, ...args).finally(() => clearTimeout(timeout));
        if (serial.endsOnFailure) result.catch(() => child.kill(program.died("a job failed", "")));
        return result;
      }),
    );
  }
}
