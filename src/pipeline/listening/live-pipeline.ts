import type { Hold } from "../../../protocol/declaration.js";
import type { Node } from "../../platform/module.js";
import { Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { backoff } from "../../platform/system/system.js";
import { liveStateKey, type Plan, type PlanStep, redact } from "../definition/plan.js";
import type { Definitions, Version } from "../runs/definitions.js";
import { stepState } from "../runs/step-states.js";
import type { FrameLog, FrameLogs } from "./frame-log.js";
import { type Frame, type FramePosition, type FrameReply, type FrameRequest, isBefore } from "./frames.js";
import { Listening } from "./listening.js";
import type { LiveSource } from "./source.js";

/** What it uses of its node's `Runs`. */
export interface LiveServices {
  readonly node: Node;
  readonly definitions: Definitions;
  pipelineState(name: string): Promise<{ paused: number; failing: string | null } | undefined>;
  urgentSteps(plan: Plan): Promise<string[]>;
  watchesClock(plan: Plan): Promise<boolean>;
  /** Waits for an attempt at a run, queued now unless one waits already. True unless it failed. */
  runLive(plan: Plan, version?: Version): Promise<boolean>;
}

/** How often a run that follows its source is told the time, when no frames come. */
const tickMs = 1000;

export const sourceOf = (plan: Plan): PlanStep | undefined => plan.steps.find(({ isLive }) => isLive);

/** One live pipeline: its listener, its frames, and the runs that read them. */
export class LivePipeline {
  listening?: Listening;
  #listener?: { connection: string; stop: AbortController; done: Promise<void> };
  readonly #stop = new AbortController();
  #running?: Promise<void>;
  readonly #turn: Wakeup;
  readonly #arrived: Wakeup;
  readonly #catchingUp = new Mutex();
  /** When the oldest frame that waits was stored, by the monotonic clock. */
  #waitingSince = Number.NEGATIVE_INFINITY;
  #failures = 0;
  #retryAt = 0;
  /** Set when the run that is going on should end with what it has. */
  #isHurried = false;
  #oldest?: { position: string; at?: number };

  constructor(
    private readonly runs: LiveServices,
    private readonly logs: FrameLogs,
    readonly log: FrameLog,
    public version: Version,
  ) {
    this.#turn = new Wakeup(runs.node.system.clock);
    this.#arrived = new Wakeup(runs.node.system.clock);
  }

  get plan(): Plan {
    return this.version.plan;
  }

  /** Listens and runs by this version from now on. */
  async serve(version: Version): Promise<void> {
    if (version === this.version && this.#running) return;
    this.version = version;
    [this.#failures, this.#retryAt] = [0, 0];
    this.hurry();
    const { source, options, connection } = await this.sourceIn(version.plan);
    if (connection !== this.#listener?.connection) {
      await this.#stopListening();
      const upAt = (await this.log.newest()).at(-1)?.at;
      this.listening = new Listening(source, options, this.runs.node, (frames) => this.#store(frames), upAt);
      const stop = new AbortController();
      this.#listener = { connection, stop, done: this.listening.run(stop.signal) };
    }
    const loop = { job: `run pipeline ${this.plan.name}`, everyMs: tickMs, wakeup: this.#turn };
    this.#running ??= this.runs.node.loops.repeat(loop, this.#stop.signal, () => this.#runWhenDue());
    this.#turn.wake();
  }

  async sourceIn(plan: Plan): Promise<{ source: LiveSource; options: unknown; connection: string }> {
    const { kind, options } = sourceOf(plan) as PlanStep;
    const source = (await this.runs.definitions.step(kind)).live as LiveSource;
    return { source, options, connection: JSON.stringify([kind, source.connection(options)]) };
  }

  isListeningTo(connection: string): boolean {
    return connection === this.#listener?.connection;
  }

  hurry(): void {
    this.#isHurried = true;
    this.#arrived.wake();
  }

  /** Runs the steps over all that has arrived, unless they fail or are paused. `version` is one that is out of use. */
  catchUp(version?: Version): Promise<void> {
    return this.#catchingUp.run(async () => {
      await this.listening?.storeNow();
      const { end } = this.log;
      // The first may be a run that had chosen its end already.
      for (let tries = 0; end && tries < 3 && (await this.#isUnread(end)) && !(await this.#isPaused()); tries++) {
        if (this.#failures > 0 && !version) return;
        this.hurry();
        if (!(await this.#run(version))) return;
      }
    });
  }

  async hasUnread(): Promise<boolean> {
    return this.log.end !== undefined && this.#isUnread(this.log.end);
  }

  /** The next frames for a run. One that follows the source waits a moment for them. */
  async next({ after, followedMs }: FrameRequest): Promise<FrameReply> {
    const { clock } = this.runs.node.system;
    const { ageMs } = this.logs.due();
    const isInTime = (followedMs ?? Infinity) < Math.min(ageMs, this.plan.settings.timeout / 2);
    const follows = (): boolean => isInTime && this.#listener !== undefined && !this.#isHurried;
    if (follows() && this.log.bytesAfter(after) === 0 && (await this.#isPrompt())) await this.#arrived.wait(tickMs);
    const storedThrough = this.listening && (this.listening.unstoredSince ?? Math.floor(clock.now()));
    const { frames = [], position } = (await this.log.read(after)) ?? {};
    const isCaughtUp = this.log.bytesAfter(position ?? after) === 0;
    const through = (isCaughtUp && storedThrough) || frames.at(-1)?.at;
    if (follows() && (await this.#isPrompt())) return { frames, position, through };
    this.#isHurried = false;
    return { frames, position, through, end: this.log.end ?? null };
  }

  async holds(): Promise<Hold[]> {
    // In the order that frames move, so that one which moves on meanwhile is seen in one place or the next.
    const missing = this.listening ? this.listening.missingSince : (await this.log.newest()).at(-1)?.at;
    const unstored = this.listening?.unstoredSince;
    const unread = (await this.#oldestUnread()) ?? unstored;
    const why = this.listening?.problems[0]?.message;
    return [
      ...(missing === undefined
        ? []
        : [{ reason: "disconnected", since: missing, detail: why && redact(why, this.plan.hidden) }]),
      ...(unread === undefined ? [] : [{ reason: "buffered", since: unread }]),
    ];
  }

  position(): Promise<FramePosition | undefined> {
    return stepState(this.runs.node.db, this.plan.name, liveStateKey, "position") as Promise<FramePosition | undefined>;
  }

  /** What has arrived stays in the log. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#stopListening();
    this.hurry();
    await this.#running;
  }

  async #stopListening(): Promise<void> {
    const listener = this.#listener;
    listener?.stop.abort();
    await listener?.done;
    this.#listener = this.listening = undefined;
  }

  async #store(frames: Frame[]): Promise<void> {
    await this.log.append(frames);
    this.#waitingSince = Math.min(this.#waitingSince, this.runs.node.system.clock.elapsed());
    this.#arrived.wake();
    this.#turn.wake();
  }

  /** A loss counts from its start. */
  async #oldestUnread(): Promise<number | undefined> {
    const after = await this.position();
    const position = JSON.stringify(after ?? null);
    if (this.log.bytesAfter(after) === 0) return undefined;
    if (this.#oldest?.position !== position || this.#oldest.at === undefined) {
      const { frames = [] } = (await this.log.read(after)) ?? {};
      const at = frames.reduce((least, { at, lost }) => Math.min(least, lost?.from ?? at), Infinity);
      this.#oldest = { position, at: at === Infinity ? undefined : at };
    }
    return this.#oldest.at;
  }

  async #isUnread(end: FramePosition): Promise<boolean> {
    const position = await this.position();
    return this.log.bytesAfter(position) > 0 && (!position || isBefore(position, end) || !this.#listener);
  }

  async #isPaused(): Promise<boolean> {
    return Boolean((await this.runs.pipelineState(this.plan.name))?.paused);
  }

  /** Whether its runs follow the source as frames come, since some of their rows cannot wait. */
  async #isPrompt(): Promise<boolean> {
    return (await this.runs.urgentSteps(this.plan)).length > 0 || this.runs.watchesClock(this.plan);
  }

  /** Returns the wait until the next look. */
  async #runWhenDue(): Promise<number> {
    const { clock } = this.runs.node.system;
    const [bytes, due] = [this.log.bytesAfter(await this.position()), this.logs.due()];
    if (bytes === 0 && !(await this.runs.watchesClock(this.plan))) {
      this.#waitingSince = Infinity;
      return Infinity;
    }
    this.#waitingSince = Math.min(this.#waitingSince, clock.elapsed());
    const isDue = bytes >= due.bytes || (await this.#isPrompt());
    const waitMs = Math.max(this.#retryAt, isDue ? 0 : this.#waitingSince + due.ageMs) - clock.elapsed();
    if (waitMs > 0) return waitMs;
    if (await this.#isPaused()) return tickMs;
    await this.#run();
    return 0;
  }

  async #run(version?: Version): Promise<boolean> {
    const { system } = this.runs.node;
    const { digest } = this.plan;
    const isGood = await this.runs.runLive(this.plan, version);
    const position = await this.position();
    if (position) await this.log.release(position);
    if (isGood) [this.#failures, this.#retryAt, this.#waitingSince] = [0, 0, Infinity];
    else if (digest === this.plan.digest) {
      const { code } = JSON.parse((await this.runs.pipelineState(this.plan.name))?.failing ?? "{}");
      // The next frame may bring the column.
      const firstMs = code === "no_column" ? tickMs : this.plan.settings.backoff;
      this.#retryAt = system.clock.elapsed() + backoff(system, ++this.#failures, firstMs, 600_000);
    }
    return isGood;
  }
}
