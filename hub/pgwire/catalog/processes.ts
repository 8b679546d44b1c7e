import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import type { Caller } from "../../../src/platform/auth/caller.js";
import { Child, stopping } from "../../../src/platform/children/child.js";
import { workFolder } from "../../../src/platform/folders.js";
import { untilAborted, withinTime } from "../../../src/platform/items.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import type { Engine } from "../../tables/engine.js";
import type { CatalogJobs } from "./jobs.js";

type Process = Child<CatalogJobs>;

const idleMs = 120_000;
const mostIdle = 2;
/** Of 64 KiB. */
const memoryPages = 8192;

const crashed = (how: string): Fault =>
  new Fault("internal", "engine_crashed", `The catalog's process ended unexpectedly (${how}).`, "Try again.");

/**
 * The processes that hold PostgreSQL's catalog. None ever serves two scopes, so nothing can pass between them. All but
 * `mostIdle` of them have a query's slot.
 */
export class CatalogProcesses {
  /** A scope's queries take turns, since that is quicker than starting a second process. */
  readonly #turns = new Map<string, { mutex: Mutex; users: number }>();
  /** By scope, the longest unused first. */
  readonly #idle = new Map<string, { child: Process; timer: NodeJS.Timeout }>();
  readonly #all = new Set<Process>();
  #isClosed = false;

  constructor(private readonly engine: Engine) {}

  /** The work takes one of the caller's query slots, and has a query's time limit. */
  use<T>(caller: Caller, signal: AbortSignal, work: (child: Process) => Promise<T>): Promise<T> {
    const { node, settings, slots } = this.engine;
    const scope = JSON.stringify(caller.scope ?? {});
    const turns = this.#turns.get(scope) ?? { mutex: new Mutex(), users: 0 };
    this.#turns.set(scope, turns);
    turns.users++;
    const limits = { limitMs: Math.min(settings.timeout, 60_000), signal, remedy: "Ask the catalog for less." };
    const turn = turns.mutex.run(async () => {
      const free = await slots.take(caller.name, signal);
      try {
        const child = this.#takeIdle(scope) ?? this.#start();
        const done = withinTime(node.system.clock, limits, (bound) => child.within(bound, () => work(child)));
        return await done.finally(() => this.#giveBack(scope, child));
      } finally {
        free();
      }
    });
    const leave = (): unknown => --turns.users === 0 && this.#turns.delete(scope);
    return untilAborted(signal, turn.finally(leave));
  }

  #start(): Process {
    if (this.#isClosed) throw stopping();
    const child: Process = new Child({
      path: "hub/pgwire/catalog/main.js",
      // The engine empties this folder when the hub opens.
      args: [path.join(workFolder(this.engine.node.dir), "sql", "empty-catalog.tar.gz")],
      // Optimising the wasm would take more time and memory than it saves.
      nodeFlags: ["--liftoff-only", `--wasm-max-mem-pages=${memoryPages}`, "--max-old-space-size=256"],
      niceness: 7,
      died: crashed,
    });
    this.#all.add(child);
    void child.exited.then(() => this.#all.delete(child));
    return child;
  }

  #takeIdle(scope: string): Process | undefined {
    const { child, timer } = this.#idle.get(scope) ?? {};
    clearTimeout(timer);
    this.#idle.delete(scope);
    return child?.ended ? undefined : child;
  }

  #giveBack(scope: string, child: Process): void {
    if (child.ended) return;
    const end = (which: string): void => this.#takeIdle(which)?.kill(stopping());
    this.#idle.set(scope, { child, timer: setTimeout(end, idleMs, scope).unref() });
    for (const other of [...this.#idle.keys()].slice(0, -mostIdle)) end(other);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const child of this.#all) child.kill(stopping());
    await Promise.all([...this.#all].map(({ exited }) => exited));
  }
}
