// Registers as requests, and the replies as values.
import { fromFloat32, scaled } from "../../../listening/numbers.js";
import type { Reading } from "../../../listening/source.js";
import { hasBits, type Register, type Span } from "./registers.js";

/** What one request asks for. */
export interface Block extends Span {
  registers: Register[];
}

const most = { registers: 125, bits: 2000 };

/** Joins registers that touch. One that is not listed is never asked for, since reading it could clear it. */
export function blocksOf(registers: Register[], mostRegisters = most.registers): Block[] {
  const blocks: Block[] = [];
  for (const register of registers.toSorted((a, b) => a.table.localeCompare(b.table) || a.address - b.address)) {
    const { table, address, count } = register;
    const last = blocks.at(-1);
    const joined = last ? Math.max(last.count, address + count - last.address) : count;
    const fits = joined <= (hasBits(table) ? most.bits : mostRegisters);
    if (last?.table === table && address <= last.address + last.count && fits) {
      last.count = joined;
      last.registers.push(register);
    } else blocks.push({ table, address, count, registers: [register] });
  }
  return blocks;
}

/** Smaller blocks with the same registers, or none if all of them are the whole block. */
export function split({ registers }: Block): Block[] {
  const placeOf = ({ address, count }: Span): string => `${address}+${count}`;
  const places = [...new Set(registers.map(placeOf))];
  if (places.length === 1) return [];
  const first = new Set(places.slice(0, places.length >> 1));
  return [true, false].flatMap((isFirst) => blocksOf(registers.filter((one) => first.has(placeOf(one)) === isFirst)));
}

/** `data` is the reply to a request that began at `start`. */
export function decode(register: Register, data: Buffer, start: number): Reading[string] {
  const { table, count, type, bit, scale, offset } = register;
  const at = register.address - start;
  if (hasBits(table)) return ((data.readUInt8(at >> 3) >> (at & 7)) & 1) === 1;
  const bytes = Buffer.from(data.subarray(at * 2, (at + count) * 2));
  if (register.word_order === "little") bytes.reverse().swap16();
  if (register.byte_order === "little") bytes.swap16();
  if (type === "float32") return scaled(fromFloat32(bytes.readFloatBE()), scale, offset);
  if (type === "float64") return scaled(bytes.readDoubleBE(), scale, offset);
  const unsigned = BigInt(`0x${bytes.toString("hex")}`);
  if (bit !== undefined) return ((unsigned >> BigInt(bit)) & 1n) === 1n;
  if (type === "bool") return unsigned !== 0n;
  return scaled(type.startsWith("u") ? unsigned : BigInt.asIntN(count * 16, unsigned), scale, offset);
}
