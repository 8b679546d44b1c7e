import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../../../protocol/fault.js";
import type { Node } from "../../../../platform/module.js";
import { type Feed, mostColumns, type ReadingFacts, whole } from "../../../listening/source.js";
import { Bus } from "./bus.js";
import type { ModbusOptions } from "./options.js";
import { type Register, registerOf } from "./registers.js";
import { type Poll, Unit } from "./unit.js";

/** A silent unit is left alone for up to this many timeouts. On RTU, its late reply passes meanwhile. */
const restTimeouts = 10;

interface Watched {
  unit: Unit;
  /** When it last gave a whole poll, in Unix milliseconds. */
  heardAt: number;
  /** Whether its last poll gave anything. */
  isHeard?: boolean;
  silences: number;
  /** By the monotonic clock. */
  restsUntil: number;
  silence?: Fault;
  refused: Set<string>;
}

/** Polls the units of one bus, and tells the feed what they gave and what they did not. */
class Poller {
  readonly #watched = new Map<number, Watched>();
  #columns?: ReadingFacts["columns"];
  #mapStamp?: string;
  #mapFault?: Fault;
  #failure?: unknown;

  constructor(
    private readonly options: ModbusOptions,
    private readonly bus: Bus,
    private readonly feed: Feed,
    private readonly node: Node,
    private readonly signal: AbortSignal,
  ) {}

  async round(): Promise<void> {
    const { clock } = this.node.system;
    await this.#readRegisters();
    const all = [...this.#watched.values()];
    const awake = all.filter(({ restsUntil }) => restsUntil <= clock.elapsed());
    const [silent, answering] = [awake.filter(({ silence }) => silence), awake.filter(({ silence }) => !silence)];
    const polls: [Watched, Poll][] = [];
    for (const watched of answering) polls.push([watched, await this.#poll(watched)]);
    // After the readings, since `preview` and `doctor` stop looking at the first word of how the source is.
    for (const [watched, poll] of polls) this.#account(watched, poll);
    // Nobody waits for these.
    for (const watched of silent) {
      watched.restsUntil = Infinity;
      this.#poll(watched)
        .then((poll) => this.#isCurrent(watched) && this.#account(watched, poll))
        .catch((error: unknown) => {
          this.#failure = error;
        });
    }
    if (this.#failure) throw this.#failure;
    if (all.some(({ isHeard }) => isHeard)) return this.feed.up();
    const why = new Fault("unavailable", "source_down", `Nothing answers at ${this.bus.name}.`, "It is tried again.");
    // A TCP connection can be dead and not know it.
    if (this.options.url && all.every(({ silences }) => silences >= 3)) throw all[0]?.silence;
    this.feed.down(whole, why);
  }

  async #poll({ unit }: Watched): Promise<Poll> {
    const poll = await unit.poll(this.signal);
    const isOneOfSeveral =
      Array.isArray(this.options.unit_id) ||
      unit.registers.some(({ unit_id }) => unit_id !== undefined) ||
      this.#watched.size > 1;
    const reading = isOneOfSeveral ? { unit_id: BigInt(unit.id), ...poll.values } : poll.values;
    if (Object.keys(poll.values).length > 0 && !this.signal.aborted)
      this.feed.reading(reading, { columns: this.#columns });
    return poll;
  }

  #isCurrent(watched: Watched): boolean {
    return !this.signal.aborted && this.#watched.get(watched.unit.id) === watched;
  }

  #account(watched: Watched, { values, refused, silence }: Poll): void {
    const { clock } = this.node.system;
    const part = `unit ${watched.unit.id}`;
    if (silence) this.feed.down(part, silence, watched.heardAt);
    else this.feed.up(part);
    for (const [name, why] of refused) {
      watched.refused.add(name);
      this.feed.down(`${part} ${name}`, why, watched.heardAt);
    }
    for (const name of watched.refused) if (Object.hasOwn(values, name)) this.#forgive(watched, name);
    watched.isHeard = !silence || Object.keys(values).length > 0;
    watched.silence = silence;
    watched.silences = silence ? watched.silences + 1 : 0;
    if (!silence) watched.heardAt = clock.now();
    watched.restsUntil = silence ? clock.elapsed() + this.#restMs(watched) : 0;
  }

  #forgive(watched: Watched, name: string): void {
    watched.refused.delete(name);
    this.feed.up(`unit ${watched.unit.id} ${name}`);
  }

  /** Waiting for silent units takes at most a tenth of an RTU bus that others use. */
  #restMs({ silences }: Watched): number {
    const { timeout } = this.options;
    const all = [...this.#watched.values()];
    const silent = all.filter(({ silence }) => silence).length;
    if (!this.bus.isRtu) return timeout * Math.min(restTimeouts, silences - 1);
    // One frame that noise has spoilt should cost little.
    return timeout * (silences === 1 ? 2 : restTimeouts * (silent < all.length ? silent : 1));
  }

  /** Takes up the map again whenever its file changes. One that has become unreadable leaves the last good one in use. */
  async #readRegisters(): Promise<void> {
    const { options, feed, node } = this;
    const file = options.map && path.resolve(node.dir, options.map);
    const stat = file ? await fs.promises.stat(file).catch(() => undefined) : undefined;
    const stamp = `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
    if (stamp !== this.#mapStamp) {
      [this.#mapStamp, this.#mapFault] = [stamp, undefined];
      const taken = new Set<string>();
      const listed = Object.entries(options.registers ?? {}).map(
        ([name, one]) => registerOf(name, one, options, taken) as Register,
      );
      try {
        this.#use([...listed, ...(file ? (await import("./map.js")).readMap(file, options, taken) : [])]);
        feed.up("map");
      } catch (error) {
        if (this.#watched.size === 0) throw error;
        this.#mapFault = Fault.from(error);
      }
    }
    if (this.#mapFault) feed.down("map", this.#mapFault);
  }

  #use(registers: Register[]): void {
    const { clock } = this.node.system;
    const idsOf = ({ unit_id }: Register): number[] => [unit_id ?? this.options.unit_id ?? 1].flat();
    const ids = new Set(registers.flatMap(idsOf));
    const units = Object.fromEntries(registers.flatMap(({ name, unit }) => (unit ? [[name, unit]] : [])));
    const mixed = registers.find(({ name, unit }) => unit && unit !== units[name]);
    const mistake = (message: string, remedy: string): Fault => new Fault("usage", "bad_registers", message, remedy);
    if (mixed)
      throw mistake(`${mixed.name} is in both ${mixed.unit} and ${units[mixed.name]}.`, "Give each its own name.");
    if (new Set(registers.map(({ name }) => name)).size > mostColumns)
      throw mistake(`The registers have more than ${mostColumns} names.`, "Share them out among several pipelines.");
    if (this.bus.isRtu && ids.has(0))
      throw mistake("On RTU, unit 0 is a broadcast, which no device answers.", "Correct `unit_id`.");
    for (const id of new Set([...ids, ...this.#watched.keys()])) {
      const own = registers.filter((register) => idsOf(register).includes(id));
      const watched: Watched = this.#watched.get(id) ?? {
        unit: new Unit(id, this.bus, this.options, clock),
        ...{ heardAt: clock.now(), silences: 0, restsUntil: 0, refused: new Set() },
      };
      watched.unit.use(own);
      for (const name of watched.refused) if (!own.some((one) => one.name === name)) this.#forgive(watched, name);
      if (ids.has(id)) this.#watched.set(id, watched);
      else if (this.#watched.delete(id)) this.feed.up(`unit ${id}`);
    }
    this.#columns = { ...Object.fromEntries(registers.map(({ name }) => [name, null])), ...units };
  }
}

export async function listen(options: ModbusOptions, feed: Feed, node: Node, signal: AbortSignal): Promise<void> {
  const { clock } = node.system;
  const bus = new Bus(options, node, signal);
  const poller = new Poller(options, bus, feed, node, signal);
  try {
    for (let dueAt = clock.elapsed(); !signal.aborted; await clock.sleep(dueAt - clock.elapsed(), signal)) {
      await poller.round();
      // Polls that are overdue are not made up for.
      dueAt = Math.max(dueAt + options.every, clock.elapsed());
    }
  } finally {
    await bus.close();
  }
}
