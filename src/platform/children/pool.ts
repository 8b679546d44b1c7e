import type { Args, Result } from "./channel.js";
import { type Child, stopping } from "./child.js";

export interface PoolOptions {
  /** Children that have had no job for this long are ended. */
  idleMs: number;
  /** Spares one of them, so that the next job need not wait for a start. */
  keepsOne?: boolean;
  /** Children beyond this number are ended as soon as they have no job. */
  mostIdle?: number;
}

/** Starts children as they are needed, and lets them go when they are not. */
export class ChildPool<Jobs, Kind extends Child<Jobs> = Child<Jobs>> {
  readonly #all = new Set<Kind>();
  #idle: Kind[] = [];
  /** Each has its own, or one child's steady work would keep all the others. */
  readonly #timers = new WeakMap<Kind, NodeJS.Timeout>();
  #isClosed = false;

  constructor(
    private readonly create: () => Kind,
    private readonly options: PoolOptions,
  ) {}

  take(): Kind {
    return this.takeIdle(() => true) ?? this.start();
  }

  takeIdle(fits: (child: Kind) => boolean): Kind | undefined {
    const taken = this.#idle.findLast((child) => !child.ended && fits(child));
    this.#idle = this.#idle.filter((child) => !child.ended && child !== taken);
    if (taken) clearTimeout(this.#timers.get(taken));
    return taken;
  }

  giveBack(child: Kind): void {
    if (child.ended) return;
    this.#idle = [...this.#idle.filter(({ ended }) => !ended), child];
    if (this.#idle.length > (this.options.mostIdle ?? Infinity)) this.#idle.shift()?.kill(stopping());
    this.#endLater(child);
  }

  #endLater(child: Kind): void {
    const end = (): void => {
      const isSpared = this.options.keepsOne && this.#idle.findLast(({ ended }) => !ended) === child;
      if (isSpared) this.#endLater(child);
      else child.kill(stopping());
    };
    clearTimeout(this.#timers.get(child));
    this.#timers.set(child, setTimeout(end, this.options.idleMs).unref());
  }

  /** Has a child ready ahead of a job that is sure to come. */
  warm(): void {
    if (!this.#isClosed && [...this.#all].every((child) => child.ended)) this.giveBack(this.start());
  }

  async use<T>(work: (child: Kind) => Promise<T>): Promise<T> {
    const child = this.take();
    try {
      return await work(child);
    } finally {
      this.giveBack(child);
    }
  }

  call<Name extends keyof Jobs & string>(job: Name, ...args: Args<Jobs, Name>): Result<Jobs, Name> {
    return this.use((child) => child.call(job, ...args));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const child of this.#all) child.kill(stopping());
    await Promise.all([...this.#all].map((child) => child.exited));
  }

  /** Starts a child even if one is idle. */
  start(create = this.create): Kind {
    if (this.#isClosed) throw stopping();
    const child = create();
    this.#all.add(child);
    void child.exited.then(() => {
      clearTimeout(this.#timers.get(child));
      this.#all.delete(child);
    });
    return child;
  }
}
