// An adaptive range coder. Each method takes the value to write and returns the value that was coded, so one
// function describes both directions: a decoder ignores what it is given. docs/values.md is the specification.
import { Fault } from "../fault.js";

export const sendBytes = "Send the file's bytes instead.";

export function badRecipe(problem: string): Fault {
  return new Fault("integrity", "bad_recipe", `The recipe is not valid: ${problem}.`, sendBytes);
}

/** For each context, the chance of a 1 and how many bits that rests on. */
export type Contexts = Float64Array;

export function newContexts(count: number): Contexts {
  const contexts = new Float64Array(count * 2);
  for (let at = 0; at < contexts.length; at += 2) {
    contexts[at] = 0.5;
    contexts[at + 1] = 2;
  }
  return contexts;
}

const leastChance = 2 ** -12;
const mostWeight = 256;
const fullRange = 2 ** 40;
const leastRange = 2 ** 32;
const digit = 2 ** 16;
export const twoTo = Float64Array.from({ length: 65 }, (_, power) => Number(1n << BigInt(power)));

export const bitLength = (value: number): number =>
  value < 2 ** 32 ? 32 - Math.clz32(value) : 64 - Math.clz32(value / 2 ** 32);

export abstract class Coder {
  abstract readonly isWriting: boolean;

  protected abstract split(chance: number, bit: number): number;
  protected abstract part(count: number, value: number): number;

  bit(contexts: Contexts, index: number, given: number): number {
    const chance = contexts[index * 2] as number;
    const weight = contexts[index * 2 + 1] as number;
    const bit = this.split(chance, given);
    const moved = chance + (bit - chance) / weight;
    contexts[index * 2] = Math.max(leastChance, Math.min(1 - leastChance, moved));
    if (weight < mostWeight) contexts[index * 2 + 1] = weight + 1;
    return bit;
  }

  /** One of `count` values that are equally likely. */
  uniform(count: number, given: number): number {
    if (count <= digit) return count > 1 ? this.part(count, given) : 0;
    const [highs, givenHigh] = [Math.ceil(count / digit), Math.floor(given / digit)];
    const high = this.uniform(highs, givenHigh);
    return high * digit + this.uniform(Math.min(digit, count - high * digit), given - givenHigh * digit);
  }

  /** A value below `count`, from its highest bit down. It takes up to twice `count` contexts, from `first` on. */
  symbol(contexts: Contexts, first: number, count: number, given: number): number {
    let value = 0;
    for (let place = bitLength(count - 1) - 1, node = 1; place >= 0; place--) {
      const bit = value + (1 << place) < count ? this.bit(contexts, first + node, (given >> place) & 1) : 0;
      value += bit << place;
      node = node * 2 + bit;
    }
    return value;
  }

  /** A whole number below 2^53, as its length and its digits. It takes 64 contexts. */
  whole(contexts: Contexts, first: number, given: number): number {
    const length = this.symbol(contexts, first, 54, bitLength(given));
    if (length === 0) return 0;
    const top = twoTo[length - 1] as number;
    return top + this.uniform(top, given - top);
  }
}

export class Encoder extends Coder {
  readonly isWriting = true;
  private low = 0;
  private range = fullRange;
  private bytes = new Uint8Array(1024);
  private length = 0;

  protected split(chance: number, bit: number): number {
    const ones = Math.floor(this.range * chance);
    if (bit) this.narrow(0, ones);
    else this.narrow(ones, this.range - ones);
    return bit;
  }

  protected part(count: number, value: number): number {
    const share = Math.floor(this.range / count);
    this.narrow(share * value, share);
    return value;
  }

  /** A decoder reads zeros past the end, so the shortest bytes that lie in the range are enough. */
  finish(): Buffer {
    this.narrow(Math.ceil(this.low / leastRange) * leastRange - this.low, 1);
    while (this.length > 0 && this.bytes[this.length - 1] === 0) this.length--;
    return Buffer.from(this.bytes.subarray(0, this.length));
  }

  private narrow(start: number, range: number): void {
    let low = this.low + start;
    if (low >= fullRange) {
      low -= fullRange;
      let at = this.length - 1;
      while (this.bytes[at] === 255) this.bytes[at--] = 0;
      this.bytes[at] = (this.bytes[at] as number) + 1;
    }
    for (this.range = range; this.range < leastRange; this.range *= 256) {
      if (this.length === this.bytes.length) {
        const bytes = new Uint8Array(this.length * 2);
        bytes.set(this.bytes);
        this.bytes = bytes;
      }
      const byte = Math.floor(low / leastRange);
      this.bytes[this.length++] = byte;
      low = (low - byte * leastRange) * 256;
    }
    this.low = low;
  }
}

export class Decoder extends Coder {
  readonly isWriting = false;
  private offset = 0;
  private range = fullRange;
  private at = 0;

  constructor(private readonly bytes: Uint8Array) {
    super();
    while (this.at < 5) this.offset = this.offset * 256 + this.next();
  }

  protected split(chance: number): number {
    const ones = Math.floor(this.range * chance);
    const isOne = this.offset < ones;
    if (isOne) this.narrow(0, ones);
    else this.narrow(ones, this.range - ones);
    return isOne ? 1 : 0;
  }

  protected part(count: number): number {
    const share = Math.floor(this.range / count);
    const value = Math.floor(this.offset / share);
    if (value >= count) throw badRecipe("its values are damaged");
    this.narrow(share * value, share);
    return value;
  }

  private next(): number {
    return this.at++ < this.bytes.length ? (this.bytes[this.at - 1] as number) : 0;
  }

  private narrow(start: number, range: number): void {
    this.offset -= start;
    for (this.range = range; this.range < leastRange; this.range *= 256) this.offset = this.offset * 256 + this.next();
  }
}

/** Writes nothing, and counts what an encoder would. */
export class CostEstimator extends Coder {
  readonly isWriting = true;
  private counted = 0;
  /** How many equally likely cases the latest values single out. A logarithm for each would be slow. */
  private cases = 1;

  get bits(): number {
    return this.counted + Math.log2(this.cases);
  }

  protected split(chance: number, bit: number): number {
    return this.part(1 / (bit ? chance : 1 - chance), bit);
  }

  protected part(count: number, value: number): number {
    this.cases *= count;
    if (this.cases > 1e200) [this.counted, this.cases] = [this.bits, 1];
    return value;
  }
}
