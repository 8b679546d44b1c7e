// Numbers in runs. A run that repeats a few values lists them once, and then says which comes when.
import { badRecipe, newContexts } from "./coder.js";
import { codeFractions } from "./fractions.js";
import { codeIntegers } from "./integers.js";
import type { Model } from "./model.js";

/** Longer runs are cut, so that each part gets the coding that suits it. */
const runLength = 16_384;
const maxListed = 4096;
const leastListedRun = 8;
/** A trial takes this many values, and stands for the rest. */
const trialLength = 1024;
const [byForecast, byFrequency, bySuccession] = [0, 1, 2];

export function checkIndexes(indexes: Float64Array, count: number): void {
  for (const index of indexes) {
    if (!(Number.isInteger(index) && index >= 0 && index < count)) throw badRecipe("an index is out of range");
  }
}

function codeIndexes(model: Model, indexes: Float64Array, count: number, given: number): void {
  const indexing = model.symbol("indexing", 3, given);
  if (indexing === byForecast) {
    codeIntegers(model, indexes);
    checkIndexes(indexes, count);
    return;
  }
  const { coder } = model;
  const [contexts, hits] = [newContexts(count * 2), newContexts(2)];
  // What came after each index the last time. Tags come round in the same order, and states last.
  const successors = Array.from({ length: count }, (_, index) => (index + 1) % count);
  for (let at = 0, last = count - 1, hit = 1; at < indexes.length; at++) {
    const [guess, index] = [successors[last] as number, indexes[at] as number];
    hit = indexing === bySuccession ? coder.bit(hits, hit, index === guess ? 1 : 0) : 0;
    const coded = hit ? guess : coder.symbol(contexts, 0, count, index);
    successors[last] = coded;
    indexes[at] = coded;
    last = coded;
  }
}

interface Listing {
  list: Float64Array;
  indexes: Float64Array;
  indexing: number;
}

/** A listing of the values, if that is the cheaper way. */
function listingOf(model: Model, values: Float64Array): Listing | undefined {
  const places = new Map<number, number>();
  const most = Math.min(maxListed, values.length * 0.6);
  for (const value of values) if (places.set(value, 0).size > most) return undefined;
  if (places.size === 1) return undefined;
  const list = Float64Array.from(places.keys()).sort();
  for (const [index, value] of list.entries()) places.set(value, index);
  const indexes = values.map((value) => places.get(value) as number);
  const tried = Math.min(values.length, Math.max(trialLength, list.length * 4));
  const costs = [byForecast, byFrequency, bySuccession].map((indexing) =>
    model.cost((trial) => codeIndexes(trial, indexes.subarray(0, tried), list.length, indexing)),
  );
  const plain = model.cost((trial) => codeFractions(trial, values.subarray(0, tried), true));
  const saved = ((plain - Math.min(...costs)) * values.length) / tried;
  if (saved <= 0 || saved <= 6 + model.cost((trial) => codeFractions(trial, list, true))) return undefined;
  return { list, indexes, indexing: costs.indexOf(Math.min(...costs)) };
}

function codeRun(model: Model, values: Float64Array): void {
  const mayList = values.length >= leastListedRun;
  const given = mayList && model.isWriting ? listingOf(model, values) : undefined;
  if (!mayList || !model.flag("listed", given !== undefined)) {
    codeFractions(model, values, true);
    return;
  }
  const count = model.whole("listSize", given && given.list.length - 2, Math.min(maxListed, values.length) - 2) + 2;
  const { list = new Float64Array(count), indexes = values, indexing = 0 } = given ?? {};
  codeFractions(model, list, true);
  codeIndexes(model, indexes, count, indexing);
  if (!given) for (let at = 0; at < values.length; at++) values[at] = list[indexes[at] as number] as number;
}

/** Codes any count of finite numbers, none of them -0. */
export function codeNumbers(model: Model, values: Float64Array): void {
  for (let at = 0; at < values.length; at += runLength) codeRun(model, values.subarray(at, at + runLength));
}
