// A run of finite numbers, as integers: by their decimal digits where they have few, and else by their bits.
import { badRecipe } from "./coder.js";
import { codeIntegers, integerLimit } from "./integers.js";
import { contextOf, type Model } from "./model.js";

/** Ten to a higher power is not exact in a double. */
const maxPlaces = 22;
const tenTo = Array.from({ length: maxPlaces + 1 }, (_, power) => Number(`1e${power}`));
const maxMorePlaces = 14;
const unfit = 99;
const scratch = new DataView(new ArrayBuffer(8));

interface Decimals {
  places: number;
  /** The values went through a 32-bit float. */
  single: boolean;
}

function numberOf(digits: number, places: number, single: boolean): number {
  const value = digits / (tenTo[places] as number);
  return single ? Math.fround(value) : value;
}

const digitsOf = (value: number, places: number): number => Math.round(value * (tenTo[places] as number)) + 0;

/** The double that is `steps` further from zero. Arithmetic leaves many a decimal a step or two off. */
function nudged(value: number, steps: number): number {
  if (steps === 0) return value;
  scratch.setFloat64(0, value);
  scratch.setBigInt64(0, scratch.getBigInt64(0) + BigInt(steps));
  return scratch.getFloat64(0);
}

function nudgeBetween(near: number, value: number): number | undefined {
  if (near === value) return 0;
  if (Math.abs(near - value) > Math.abs(value) * 1e-15) return undefined;
  return [1, -1, 2, -2, 3, -3, 4].find((steps) => nudged(near, steps) === value);
}

/** The fewest decimal places, from `least` on, that give a value. */
function placesOf(value: number, single: boolean, least = 0): number {
  for (let places = least; places <= maxPlaces; places++) {
    const digits = digitsOf(value, places);
    if (Math.abs(digits) >= integerLimit) break;
    if (nudgeBetween(numberOf(digits, places, single), value) !== undefined) return places;
  }
  return unfit;
}

/** The forms that are worth a trial. `undefined` is the binary one. */
function formsOf(values: Float64Array): (Decimals | undefined)[] {
  const count = Math.min(values.length, 48);
  const sample = Array.from({ length: count }, (_, at) => values[Math.floor((at * values.length) / count)] as number);
  if (sample.every((value) => Number.isInteger(value) && Math.abs(value) < integerLimit)) {
    return [{ places: 0, single: false }];
  }
  const areSingle = sample.every((value) => Math.fround(value) === value);
  const forms: (Decimals | undefined)[] = [];
  let tryBinary = areSingle;
  for (const single of areSingle ? [false, true] : [false]) {
    const needs = sample.map((value) => placesOf(value, single)).filter((places) => places !== unfit);
    if (needs.length < count * 0.9) tryBinary = true;
    if (needs.length < count * 0.3) continue;
    // In digits: a value that needs more places pays for them, and about two more to say so.
    const cost = (places: number): number => needs.reduce((sum, need) => sum + (need > places ? need + 2 : places), 0);
    forms.push({ places: [...new Set(needs)].reduce((a, b) => (cost(b) < cost(a) ? b : a)), single });
  }
  return tryBinary ? [...forms, undefined] : forms;
}

/** A value that its digits do not give: with more places and a nudge, or else as its 64 bits. */
function mend(model: Model, given: number, digits: number, { places, single }: Decimals, lastRaw: number[]): number {
  const { coder, isWriting } = model;
  const needed = isWriting && digits === digitsOf(given, places) ? placesOf(given, single, places) - places : unfit;
  const more = model.symbol("morePlaces", maxMorePlaces + 2, Math.min(needed, maxMorePlaces + 1));
  if (more > maxMorePlaces) {
    if (model.flag("sameRaw", given === lastRaw[0])) return lastRaw[0] as number;
    scratch.setFloat64(0, given);
    for (const at of [0, 4]) scratch.setUint32(at, coder.uniform(2 ** 32, scratch.getUint32(at)));
    lastRaw[0] = scratch.getFloat64(0);
    return lastRaw[0];
  }
  if (places + more > maxPlaces) throw badRecipe("a number is out of range");
  const unit = tenTo[more] as number;
  const least = digits * unit - Math.floor(unit / 2);
  const finer = more === 0 ? digits : least + coder.uniform(unit + 1, digitsOf(given, places + more) - least);
  const near = numberOf(finer, places + more, single);
  return nudged(near, model.symbol("nudge", 8, isWriting ? (nudgeBetween(near, given) as number) + 3 : 0) - 3);
}

function codeDecimal(model: Model, values: Float64Array, given: Decimals | undefined, follows: boolean): void {
  const { coder, contexts, isWriting } = model;
  const places = model.symbol("places", maxPlaces + 1, given?.places);
  const single = places > 0 && model.flag("single", given?.single);
  const digits = isWriting ? new Float64Array(values.length) : values;
  let isMended = false;
  for (let at = 0; isWriting && at < values.length; at++) {
    const own = digitsOf(values[at] as number, places);
    digits[at] = Math.abs(own) < integerLimit ? own : (digits[at - 1] ?? 0);
    isMended ||= numberOf(digits[at] as number, places, single) !== values[at];
  }
  codeIntegers(model, digits, follows);
  isMended = model.flag("mended", isMended);
  if (isMended) model.loosen("needsMending", 3);
  else if (isWriting || places === 0) return;
  const lastRaw = [0];
  for (let at = 0; at < values.length; at++) {
    const own = digits[at] as number;
    let value = numberOf(own, places, single);
    if (isMended) {
      // Instruments print a fixed number of digits, so it is the small values that have more places.
      let length = 0;
      while (length < 15 && Math.abs(own) >= (tenTo[length] as number)) length++;
      if (coder.bit(contexts, contextOf.needsMending + length, value === values[at] ? 0 : 1)) {
        value = mend(model, values[at] as number, own, { places, single }, lastRaw);
      }
    }
    if (!isWriting) values[at] = value;
  }
}

/** The sign, the next 43 bits and the last 20. What a 32-bit float leaves zero costs nothing. */
function codeBinary(model: Model, values: Float64Array, follows: boolean): void {
  const part = (): Float64Array => new Float64Array(values.length);
  const [signs, highs, lows] = [part(), part(), part()];
  for (let at = 0; model.isWriting && at < values.length; at++) {
    scratch.setFloat64(0, values[at] as number);
    const [upper, lower] = [scratch.getUint32(0), scratch.getUint32(4)];
    signs[at] = upper >>> 31;
    highs[at] = (upper & 0x7fffffff) * 2 ** 12 + (lower >>> 20);
    lows[at] = lower & 0xfffff;
  }
  codeIntegers(model, signs);
  codeIntegers(model, highs, follows);
  codeIntegers(model, lows);
  for (let at = 0; !model.isWriting && at < values.length; at++) {
    const [sign, high, low] = [signs[at] as number, highs[at] as number, lows[at] as number];
    if (sign < 0 || sign > 1 || high < 0 || high >= 2 ** 43 || low < 0 || low >= 2 ** 20) {
      throw badRecipe("a number is out of range");
    }
    scratch.setUint32(0, sign * 2 ** 31 + Math.floor(high / 2 ** 12));
    scratch.setUint32(4, (high << 20) | low);
    values[at] = scratch.getFloat64(0);
  }
}

function codeForm(model: Model, values: Float64Array, form: Decimals | undefined, follows: boolean): void {
  if (model.flag("binary", !form)) codeBinary(model, values, follows);
  else codeDecimal(model, values, form, follows);
}

/** Codes one or more finite numbers, none of them -0. */
export function codeFractions(model: Model, values: Float64Array, follows: boolean): void {
  const form = model.isWriting
    ? model.cheapest(formsOf(values), (trial, one) => codeForm(trial, values.subarray(0, 256), one, follows))
    : undefined;
  codeForm(model, values, form, follows);
}
