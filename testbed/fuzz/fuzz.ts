import { setImmediate } from "node:timers/promises";
import { Fault } from "../../protocol/fault.js";
import { Misfit } from "../../src/table/types.js";
import { Dice } from "../sim/dice.js";
import { mutate } from "./mutate.js";

/** A parser, and a valid input to start from. Whatever it is given, it may only return, or throw a `Fault` or a `Misfit`. */
export interface Target {
  sample: Buffer;
  /** How many rows, entries or documents the sample holds. */
  items: number;
  /** Returns how many it found. Some parsers refuse by setting lines aside, so not throwing proves little. */
  read(bytes: Buffer): number | Promise<number>;
}

/** With fewer, the changed inputs would try little more than a parser's first check. */
const leastReadShare = 0.05;

/**
 * Tries this many changed samples, and returns how many still gave something. It throws at the first that breaks the
 * parser, and if the parser refuses the sample or nearly all of the others.
 */
export async function fuzz({ sample, items, read }: Target, seed: number, count: number): Promise<number> {
  const found = await read(sample);
  if (found !== items) throw new Error(`The parser found ${found} of the ${items} items in the unchanged sample.`);
  const dice = new Dice(seed);
  let readable = 0;
  for (let run = 0; run < count; run++) {
    // zlib lets go of a stream only between ticks, and most parsers never wait for one.
    if (run % 1000 === 0) await setImmediate();
    const bytes = mutate(dice, sample);
    try {
      if ((await read(bytes)) > 0 && !bytes.equals(sample)) readable++;
    } catch (cause) {
      if (cause instanceof Misfit || (cause instanceof Fault && cause.kind !== "internal")) continue;
      const input = bytes.toString("base64").slice(0, 2000);
      throw new Error(`Input ${run} of seed ${seed} broke the parser: ${input}`, { cause });
    }
  }
  if (readable < count * leastReadShare)
    throw new Error(`The parser read only ${readable} of ${count} changed inputs.`);
  return readable;
}
