import { messageOf } from "../../protocol/fault.js";
import { closeNode, openNode, runServices } from "../../src/node/open.js";
import type { Node, Role } from "../../src/platform/module.js";
import type { Clock } from "../../src/platform/system/clock.js";
import type { Network } from "../../src/platform/system/network.js";
import { realSystem, type System } from "../../src/platform/system/system.js";
import type { Owner, SimDisk } from "./disk.js";
import { Life } from "./life.js";
import { stateOn } from "./platform/state.js";
import type { Surroundings } from "./surroundings.js";

export type Crash = "kill" | "power cut";

export interface Answer<T> {
  status: number;
  body: T & { code?: string; message?: string };
}

const startOfTime = Date.UTC(2030, 0, 1);
const longestCallMs = 3_600_000;

/** A computer with a disk and a clock, and the real node as its daemon. */
export class Machine<N extends Node = Node> implements Owner {
  life = new Life();
  /** Set while the daemon is up. */
  node?: N;
  clockOffsetMs = 0;
  /** Its clock has been ahead of the true time. */
  wasAhead = false;
  /** A crash that is due after this many more durable steps. */
  doom?: { steps: number; crash: Crash };
  readonly env: NodeJS.ProcessEnv;
  networkOf: (life: Life) => Network = () => realSystem.network;
  #stop = async (): Promise<void> => {};

  constructor(
    private readonly world: Surroundings,
    readonly name: string,
    readonly disk: SimDisk,
    private readonly roleOf: (system: System) => Role<N>,
  ) {
    disk.owner = this;
    this.env = { HUBWARD_LOG_LEVEL: world.isTraced ? "info" : "warn", HUBWARD_BUNDLES_ALLOWED_DIRS: world.media };
  }

  wallTime(): number {
    return Math.floor(this.trueTime() + this.clockOffsetMs);
  }

  trueTime(): number {
    return Math.floor(startOfTime + this.world.timeline.now);
  }

  get isFull(): boolean {
    return this.disk.free < 1e9;
  }

  step(): void {
    if (this.doom && !this.life.isOver && this.doom.steps-- === 0) this.crash(this.doom.crash);
    this.life.refuseIfOver();
  }

  crash(crash: Crash): void {
    this.world.note(`${this.name}: ${crash}`, crash);
    this.halt();
    if (crash === "kill") return;
    for (const disk of this.world.disks) if (disk.owner === this) disk.cutPower(this.world.dice);
  }

  halt(): void {
    [this.node, this.doom] = [undefined, undefined];
    this.life.end();
  }

  /** A new process's view of the world. */
  newSystem(): System {
    const life = new Life();
    this.life = life;
    const { world, env } = this;
    return { ...realSystem, env, clock: this.#clock(life), network: this.networkOf(life), random: world.delays.bytes };
  }

  /** It may crash on the way. Only a full disk is a reason not to start. */
  async start(): Promise<void> {
    // As if it were upgraded or downgraded: one start in six keeps to the plain wire.
    this.env[this.name === "hub" || this.name === "upstream" ? "HUBWARD_RECEIVE_COMPACT" : "HUBWARD_SYNC_COMPACT"] =
      String(this.world.dice.chance(5 / 6));
    const system = this.newSystem();
    const { life, world } = this;
    const node = await this.#finished("starting", openNode(this.roleOf(system), this.disk.root, system)).catch(
      (error: unknown) => {
        if (!this.isFull) world.fail(`${this.name} cannot start: ${messageOf(error)}`);
        this.halt();
      },
    );
    if (!node || life.isOver) return;
    this.node = node;
    // A relay runs its built-in spoke as a daemon only if it is one itself.
    if (node.role === "hub" && world.upstream) node.url = "http://hub.invalid";
    const stop = new AbortController();
    const running = Promise.all(runServices(node, stop.signal)).catch((error: Error) => {
      if (!life.isOver) world.fail(`${this.name}'s daemon died: ${error.stack}`);
    });
    this.#stop = async () => {
      stop.abort();
      await running;
      await closeNode(node);
    };
  }

  /** In good order, as on SIGTERM. */
  async stop(): Promise<void> {
    if (!this.node) return;
    this.node = undefined;
    await this.#finished("stopping", this.#stop()).catch((error: unknown) => {
      if (!this.isFull) this.world.fail(`${this.name} cannot stop: ${messageOf(error)}`);
    });
    this.halt();
  }

  /** A request as the command line makes it. There is no answer if the daemon is down, or dies first. */
  async call<T = object>(
    route: string,
    body: object | string | undefined = {},
    headers?: Record<string, string>,
  ): Promise<Answer<T> | undefined> {
    const init = { method: "POST", headers, body: typeof body === "string" ? body : JSON.stringify(body) };
    const ask = async ({ api }: N): Promise<Answer<T>> => {
      const response = await api.app.request(`/api/v1/${route}`, init, { local: true });
      return { status: response.status, body: JSON.parse((await response.text()) || "{}") };
    };
    const answer = this.node && (await this.#finished(route, ask(this.node)));
    this.world.note(`${this.name}: ${route} → ${answer ? `${answer.status} ${answer.body.code ?? ""}` : "nothing"}`);
    if (answer && answer.status >= 400) this.world.log(`${answer.body.message}`);
    if (answer?.body.code === "internal") this.world.fail(`${this.name} failed at ${route}: ${answer.body.message}`);
    return answer;
  }

  /** Rows of its state, or nothing while it is down or inside a transaction. */
  read<Row>(sql: string, ...parameters: unknown[]): Row[] | undefined {
    const state = this.node && stateOn(this.disk);
    return state && !state.inTransaction ? (state.prepare(sql).all(...parameters) as Row[]) : undefined;
  }

  #finished<T>(what: string, work: Promise<T>): Promise<T | undefined> {
    const cancel = this.world.timeline.after(longestCallMs, () => {
      this.world.fail(`${this.name} hangs at ${what}.`);
      this.halt();
    });
    return this.life.outcomeOf(work).finally(cancel);
  }

  #clock(life: Life): Clock {
    const { timeline } = this.world;
    const startedAt = timeline.now;
    const sleep: Clock["sleep"] = (ms, signal) =>
      new Promise((resolve) => {
        const wake = (): void => {
          cancel();
          signal?.removeEventListener("abort", wake);
          if (!life.isOver) resolve();
        };
        const cancel = timeline.after(Math.max(1, ms), wake);
        if (signal?.aborted) wake();
        else signal?.addEventListener("abort", wake);
      });
    return { now: () => this.wallTime(), elapsed: () => timeline.now - startedAt, sleep };
  }
}
