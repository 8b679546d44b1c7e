// A lane is a number for each of some rows. Where rows of several series interleave, it can go series by series.
import { badRecipe } from "./coder.js";
import type { Model } from "./model.js";
import { checkIndexes, codeNumbers } from "./numbers.js";

/** The series of each value, numbered from 0 in order of first appearance among all rows. */
export interface Series {
  ids: Int32Array;
  count: number;
}

export const oneSeries = (length: number): Series => ({ ids: new Int32Array(length), count: 1 });

/** Splits each series by a key. */
export function splitSeries({ ids, count }: Series, keys: ArrayLike<number>): Series {
  const [keyIds, pairs] = [new Map<number, number>(), new Map<number, number>()];
  const idIn = (known: Map<number, number>, key: number): number =>
    known.get(key) ?? known.set(key, known.size).size - 1;
  return { ids: ids.map((id, at) => idIn(pairs, idIn(keyIds, keys[at] as number) * count + id)), count: pairs.size };
}

const [byRow, bySeries, byChange] = [0, 1, 2];
const trialLength = 4096;

function codeBySeries(model: Model, values: Float64Array, { ids, count }: Series): void {
  const ends = new Int32Array(count + 1);
  for (let at = 0; at < values.length; at++) (ends[(ids[at] as number) + 1] as number)++;
  for (let id = 0; id < count; id++) (ends[id + 1] as number) += ends[id] as number;
  const places = ids.subarray(0, values.length).map((id) => (ends[id] as number)++);
  const sorted = new Float64Array(values.length);
  for (let at = 0; at < values.length; at++) sorted[places[at] as number] = values[at] as number;
  for (let id = 0; id < count; id++) codeNumbers(model, sorted.subarray(ends[id - 1] ?? 0, ends[id]));
  for (let at = 0; at < values.length; at++) values[at] = sorted[places[at] as number] as number;
}

/** For a value that several series share, such as the time of a poll: which rows change it, and then to what. */
function codeByChange(model: Model, values: Float64Array, series: Series): void {
  const changes = values.map((value, at) => (value === values[at - 1] ? 0 : 1));
  codeBySeries(model, changes, series);
  checkIndexes(changes, 2);
  if (changes[0] !== 1) throw badRecipe("its first value repeats nothing");
  const changed = values.filter((_, at) => changes[at] === 1);
  model.lastFirst = 0;
  codeNumbers(model, changed);
  for (let at = 0, index = -1; at < values.length; at++) {
    index += changes[at] as number;
    values[at] = changed[index] as number;
  }
}

function codeInOrder(model: Model, values: Float64Array, series: Series, order: number): void {
  if (order === byRow) codeNumbers(model, values);
  else (order === bySeries ? codeBySeries : codeByChange)(model, values, series);
}

function bestOrder(model: Model, values: Float64Array, series: Series): number {
  const sample = values.subarray(0, Math.max(trialLength, series.count * 16));
  const repeats = sample.reduce((sum, value, at) => sum + (value === sample[at - 1] ? 1 : 0), 0);
  if (repeats === values.length - 1) return byRow;
  const orders = [byRow];
  if (series.count > 1) orders.push(bySeries);
  if (repeats > sample.length * 0.4) orders.push(byChange);
  return model.cheapest(orders, (trial, order) => codeInOrder(trial, sample, series, order));
}

export function codeLane(model: Model, values: Float64Array, series = oneSeries(values.length)): void {
  if (values.length === 0) return;
  model.lastFirst = 0;
  const order = model.symbol("order", 3, model.isWriting ? bestOrder(model, values, series) : 0);
  codeInOrder(model, values, series, order);
}
