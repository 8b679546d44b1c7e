import { Fault } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";
import { Pulse } from "../../platform/pulse.js";
import { Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { backoff } from "../../platform/system/system.js";
import { type Frame, storeReading } from "./frames.js";
import { type Feed, type LiveSource, type Reading, type ReadingFacts, whole } from "./source.js";

/** Frames share one write to the flash for this long, which leaves it time to be durable within a second. */
const gatherMs = 750;
const gatherBytes = 1 << 20;
/** What may wait in memory for a slow disk. */
const mostWaitingBytes = 8 << 20;
const frameOverheadBytes = 40;
/** A part that stays down is reported in stretches, so that a crash forgets no more than one. */
const longestOutageMs = 600_000;

interface Outage {
  /** Unset for a source that has never been up, and so has missed nothing. */
  since?: number;
  why?: Fault;
}

/** Keeps one live source connected, stores what it brings, and accounts for the time when it brings nothing. */
export class Listening implements Feed {
  readonly totals = { frames: 0, dropped: 0 };
  last?: Frame;
  readonly pulse = new Pulse();
  stopped = AbortSignal.abort();
  readonly #outages = new Map<string, Outage>();
  readonly #wakeup: Wakeup;
  readonly #storing = new Mutex();
  #gathered: Frame[] = [];
  #gatheredBytes = 0;
  #columns?: ReadingFacts["columns"];
  #storingSince?: number;
  /** Frames for which there was no room, until that is on record. */
  #dropped?: { from: number; frames: number; why: string };

  /** `upAt` is when the source was last known to be up. */
  constructor(
    private readonly source: LiveSource,
    private readonly options: unknown,
    private readonly node: Node,
    private readonly store: (frames: Frame[]) => Promise<void>,
    upAt?: number,
  ) {
    this.#wakeup = new Wakeup(node.system.clock);
    this.#outages.set(whole, { since: upAt });
  }

  get isUp(): boolean {
    return !this.#outages.has(whole);
  }

  /** Why the source, or a part of it, is not heard or not stored. */
  get problems(): Fault[] {
    const { frames, why } = this.#dropped ?? {};
    const remedy = "Mend the pipeline if it fails, free some space, or raise ingest.max_buffer.";
    const full = why ? [new Fault("unavailable", "buffer_full", `${frames} frames were dropped: ${why}`, remedy)] : [];
    return [...[...this.#outages.values()].flatMap(({ why }) => why ?? []), ...full];
  }

  /** The start of the oldest loss that is not on record yet. */
  get missingSince(): number | undefined {
    const starts = [...this.#outages.values(), { since: this.#dropped?.from }].flatMap(({ since }) => since ?? []);
    return starts.length > 0 ? Math.min(...starts) : undefined;
  }

  /** The arrival of the oldest frame that is not durable yet. */
  get unstoredSince(): number | undefined {
    return this.#storingSince ?? this.#gathered[0]?.at;
  }

  async run(signal: AbortSignal): Promise<void> {
    this.stopped = signal;
    await Promise.all([this.#keepConnected(signal), this.#keepStoring(signal)]);
    await this.storeNow();
  }

  up(part = whole): void {
    const outage = this.#outages.get(part);
    if (!outage) return;
    this.#outages.delete(part);
    this.#report(outage);
    // So that a crash is known to have cut it off, even if it has brought nothing.
    if (part === whole) this.#gather({ at: this.#now() }, 0);
  }

  down(part: string, why: Fault, since = this.#now()): void {
    const before = this.#outages.get(part);
    if (why.message !== before?.why?.message) this.node.log.warn({ remedy: why.remedy }, why.message);
    const isLong = part !== whole && this.#now() - (before?.since ?? Infinity) > longestOutageMs + this.#graceMs();
    if (before && isLong) this.#report(before);
    this.#outages.set(part, { since: isLong ? this.#now() : before ? before.since : Math.floor(since), why });
  }

  bytes(bytes: Buffer, sender?: string, mayLackStart?: true): void {
    this.#take({ at: this.#now(), bytes: bytes.toString("latin1"), sender, mayLackStart }, bytes.length);
  }

  reading(reading: Reading, { columns, series }: ReadingFacts = {}): void {
    const frame: Frame = { at: this.#now(), reading: storeReading(reading), series };
    // Once in each write, which is stored or dropped as a whole.
    if (columns !== this.#columns) frame.columns = this.#columns = columns;
    this.#take(frame, Object.keys(reading).length * frameOverheadBytes);
  }

  bad(bytes: Buffer, reason: string): void {
    this.#take({ at: this.#now(), bytes: bytes.toString("latin1"), bad: reason }, bytes.length);
  }

  lost(from: number, reason: string): void {
    this.#gather({ at: this.#now(), lost: { from: Math.floor(from), reason } }, 0);
  }

  /** Resolves once what has arrived so far is durable, or counted as dropped. */
  storeNow(): Promise<void> {
    return this.#storing.run(async () => {
      const [frames, dropped] = [this.#gathered, this.#dropped];
      if (frames.length === 0 && !dropped) return;
      [this.#gathered, this.#gatheredBytes, this.#storingSince] = [[], 0, frames[0]?.at];
      this.#columns = undefined;
      const { from, frames: count = 0 } = dropped ?? {};
      const lost = { from, frames: count, reason: "there was no room to store them" };
      try {
        await this.store(dropped ? [{ at: this.#now(), lost }, ...frames] : frames);
        if (dropped) dropped.frames -= count;
        if (dropped?.frames === 0) this.#dropped = undefined;
      } catch (error) {
        this.#drop(frames, Fault.from(error).message);
      } finally {
        this.#storingSince = undefined;
      }
    });
  }

  #now(): number {
    return Math.floor(this.node.system.clock.now());
  }

  #graceMs(): number {
    return this.source.graceMs?.(this.options) ?? 0;
  }

  #take(frame: Frame, bytes: number): void {
    this.totals.frames++;
    this.last = frame;
    this.pulse.note(frame.at);
    if (this.#gatheredBytes < mostWaitingBytes) this.#gather(frame, bytes);
    else this.#drop([frame], "they come faster than the disk takes them.");
  }

  #gather(frame: Frame, bytes: number): void {
    const before = this.#gatheredBytes;
    this.#gatheredBytes += bytes + frameOverheadBytes;
    this.#gathered.push(frame);
    if (before === 0 || (before < gatherBytes && this.#gatheredBytes >= gatherBytes)) this.#wakeup.wake();
  }

  #drop(frames: Frame[], why: string): void {
    for (const { at, lost, bytes, reading } of frames) {
      if (!lost && bytes === undefined && !reading) continue;
      const from = lost?.from ?? at;
      this.#dropped ??= { from, frames: 0, why };
      this.#dropped.from = Math.min(this.#dropped.from, from);
      if (lost) continue;
      this.#dropped.frames++;
      this.totals.dropped++;
    }
  }

  #report({ since, why }: Outage): void {
    if (since === undefined || this.#now() - since <= this.#graceMs()) return;
    this.lost(since, why?.message.replace(/\.$/, "") ?? "nothing was listening");
  }

  async #keepStoring(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const isIdle = this.#gathered.length === 0 && !this.#dropped;
      if (isIdle) await this.#wakeup.wait(Number.POSITIVE_INFINITY, signal);
      const dueAt = this.node.system.clock.elapsed() + gatherMs;
      for (let isEarly = true; isEarly && this.#gatheredBytes < gatherBytes; )
        isEarly = await this.#wakeup.wait(dueAt - this.node.system.clock.elapsed(), signal);
      await this.storeNow();
    }
  }

  async #keepConnected(signal: AbortSignal): Promise<void> {
    const { system } = this.node;
    for (let failures = 1; !signal.aborted; failures++) {
      const startedAt = system.clock.elapsed();
      const why = await this.#connection(signal);
      // The next connection knows nothing of these parts, and the outage of the whole takes theirs over.
      const upUntil = this.isUp ? Infinity : (this.#outages.get(whole)?.since ?? 0);
      for (const [part, { since = 0 }] of this.#outages) {
        if (part !== whole && since < upUntil) this.up(part);
        else if (part !== whole) this.#outages.delete(part);
      }
      if (this.isUp) this.#gather({ at: this.#now() }, 0);
      if (signal.aborted) return;
      this.down(whole, why);
      if (system.clock.elapsed() - startedAt > 10_000) failures = 1;
      await system.clock.sleep(backoff(system, failures, 250, 10_000), signal);
    }
  }

  /** Why it ended. The listener's own signal aborts then too, so that it can hang its clean-up on that. */
  async #connection(signal: AbortSignal): Promise<Fault> {
    const ended = new AbortController();
    signal.addEventListener("abort", () => ended.abort(), { signal: ended.signal });
    try {
      const listener = await this.source.listener();
      if (!signal.aborted) await listener.listen(this.options, this, this.node, ended.signal);
      return new Fault("unavailable", "source_closed", "The source closed the connection.", "It is tried again.");
    } catch (error) {
      return Fault.from(error);
    } finally {
      ended.abort();
    }
  }
}
