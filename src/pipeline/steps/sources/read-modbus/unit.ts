import { Fault } from "../../../../../protocol/fault.js";
import type { Clock } from "../../../../platform/system/clock.js";
import type { Reading } from "../../../listening/source.js";
import { type Block, blocksOf, decode, split } from "./blocks.js";
import type { Bus } from "./bus.js";
import type { ModbusOptions } from "./options.js";
import type { Register } from "./registers.js";

const exceptions: Record<number, string> = {
  1: "it does not have that table",
  2: "it has no such address",
  3: "it does not take that request",
  4: "it failed to read it",
  6: "it is busy",
};
/** What a gateway says for a unit that it cannot reach. */
const unreachable = [0x0a, 0x0b];
const busy = [5, 6];
/** After so many polls, blocks that were split are tried whole again. */
const pollsPerPlan = 1000;

export interface Poll {
  values: Reading;
  refused: Map<string, Fault>;
  /** Set if the unit stopped answering before the poll was through. */
  silence?: Fault;
}

/** One device on a bus. */
export class Unit {
  registers: Register[] = [];
  #blocks: Block[] = [];
  #polls = 0;
  /** Set while an RTU unit owes a reply. */
  #isOwing = false;

  constructor(
    readonly id: number,
    private readonly bus: Bus,
    private readonly options: ModbusOptions,
    private readonly clock: Clock,
  ) {}

  /** Reads these from the next poll on. */
  use(registers: Register[]): void {
    [this.registers, this.#polls] = [registers, 0];
  }

  async poll(signal: AbortSignal): Promise<Poll> {
    if (this.#polls++ % pollsPerPlan === 0) this.#blocks = blocksOf(this.registers, this.options.max_registers);
    const poll: Poll = { values: {}, refused: new Map() };
    const blocks = this.#blocks;
    if (this.#isOwing && !(await this.#settle(signal))) return { ...poll, silence: this.#silence() };
    for (let at = 0; at < blocks.length; ) {
      const block = blocks[at] as Block;
      const reply = await this.bus.read(this.id, block);
      if (reply === undefined || unreachable.includes(reply as number)) {
        this.#isOwing = this.bus.isRtu;
        return { ...poll, silence: this.#silence(at > 0 ? block : undefined) };
      }
      const parts = typeof reply === "number" && !busy.includes(reply) ? split(block) : [];
      if (parts.length > 0) {
        blocks.splice(at, 1, ...parts);
        continue;
      }
      for (const register of block.registers) {
        if (typeof reply === "number") poll.refused.set(register.name, this.#refusal(register, reply));
        else poll.values[register.name] = decode(register, reply, block.address);
      }
      at++;
    }
    return poll;
  }

  /** The first reply after a silence may be the one that was owed. It is thrown away, with any that follows it. */
  async #settle(signal: AbortSignal): Promise<boolean> {
    if ((await this.bus.read(this.id, this.#blocks[0] as Block)) === undefined) return false;
    await this.clock.sleep(this.options.timeout, signal);
    this.#isOwing = false;
    return true;
  }

  #silence(block?: Block): Fault {
    const message = `Unit ${this.id} at ${this.bus.name} does not answer${block ? ` for ${block.registers[0]?.name}` : ""}.`;
    const line = this.options.device ? ", `baud`, `parity`" : "";
    return new Fault(
      "unavailable",
      "unit_silent",
      message,
      `Check its power and wiring, \`unit_id\`${line} and \`timeout\`.`,
    );
  }

  #refusal({ name, table, address }: Register, code: number): Fault {
    const why = `${exceptions[code] ?? "it gave no known reason"} (exception ${code})`;
    const remedy = "Check its address and table. If the manual counts from 1 or from 40001, set `addresses`.";
    return new Fault(
      "unavailable",
      "register_refused",
      `Unit ${this.id} refuses ${name}, at ${table} ${address}: ${why}.`,
      remedy,
    );
  }
}
