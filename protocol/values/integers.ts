// A run of integers, as the errors of a forecast.
import { badRecipe, bitLength, twoTo } from "./coder.js";
import { bucketCount, contextOf, type Model } from "./model.js";

/** Integers stay below this in size, so that every difference between them is exact in a double. */
export const integerLimit = 2 ** 49;

/** How much of each error goes into the level, and how much into the slope. */
const forecasts = [
  [1, 0],
  [3 / 4, 0],
  [1 / 2, 0],
  [1 / 4, 0],
  [1 / 8, 0],
  [1 / 32, 0],
  [1 / 256, 0],
  [1, 1],
  [1, 1 / 4],
  [1, 1 / 32],
  [1 / 2, 1 / 16],
  [1 / 4, 1 / 64],
] as const;

const [none, dense, sparse] = [0, 1, 2];

interface Plan {
  /** Every value differs from the first by a multiple of this. Zero if all are the same. */
  step: number;
  /** The slope to begin with, in steps. */
  drift: number;
  forecast: number;
  /** `none`, `dense`, or `sparse` where many errors are zero. */
  errors: number;
  /** The bit length of a usual error. */
  scale: number;
}

/** Exponential smoothing with a trend. It learns faster at first, while it has seen little. */
class Forecast {
  private level = 0;
  private seen = 1;
  private readonly levelGain: number;
  private readonly slopeGain: number;

  constructor(
    kind: number,
    private slope: number,
  ) {
    [this.levelGain, this.slopeGain] = forecasts[kind] as readonly [number, number];
  }

  next(): number {
    return Math.max(-2 * integerLimit, Math.min(2 * integerLimit, Math.floor(this.level + this.slope + 0.5)));
  }

  learn(value: number): void {
    const expected = this.level + this.slope;
    const error = value - expected;
    if (this.slopeGain > 0) this.slope += error * Math.max(this.slopeGain, this.levelGain / this.seen);
    this.level = expected + error * Math.max(this.levelGain, 1 / ++this.seen);
  }
}

const fold = (error: number): number => (error > 0 ? 2 * error - 1 : -2 * error);
const unfold = (folded: number): number => {
  const half = Math.floor(folded / 2);
  return folded > half * 2 ? half + 1 : -half;
};

function commonStep(values: Float64Array): number {
  let step = 0;
  for (let at = 1; at < values.length && step !== 1; at++) {
    for (let rest = Math.abs((values[at] as number) - (values[at - 1] as number)); rest > 0; ) {
      [step, rest] = [rest, step % rest];
    }
  }
  return step;
}

/** A plan for a forecast, with a guess at its bits from the first values. */
function tryForecast(values: Float64Array, step: number, drift: number, forecast: number): Plan & { bits: number } {
  const model = new Forecast(forecast, drift);
  const count = Math.min(values.length, 512) - 1;
  let [zeros, bits, early, earlyCount, sum] = [0, 0, 0, 0, 0];
  for (let at = 1; at <= count; at++) {
    const value = ((values[at] as number) - (values[0] as number)) / step;
    const folded = fold(value - model.next());
    model.learn(value);
    if (folded === 0) zeros++;
    else {
      const length = bitLength(folded);
      // Errors are judged eight at a time: one by one, luck would decide, and all at once, an outlier.
      sum += folded;
      if ((at - zeros) % 8 === 0) [bits, sum] = [bits + 8 * (1.5 + Math.log2(sum / 8)), 0];
      if (earlyCount < 8) [early, earlyCount] = [early + length, earlyCount + 1];
    }
  }
  const left = (count - zeros) % 8;
  if (left > 0) bits += left * (1.5 + Math.log2(sum / left));
  bits += drift === 0 ? 0 : bitLength(Math.abs(drift)) + 6;
  const [errors, scale] = [zeros > count * 0.3 ? sparse : dense, Math.round(early / (earlyCount || 1))];
  return { step, drift, forecast, errors, scale, bits };
}

function planOf(values: Float64Array): Plan {
  const step = commonStep(values);
  const difference = (at: number): number => ((values[at + 1] as number) - (values[at] as number)) / step;
  if (step === 0 || values.every((_, at) => at < 2 || difference(at - 1) === difference(0))) {
    return { step, drift: step && difference(0), forecast: 0, errors: none, scale: 0 };
  }
  const differences = Array.from({ length: Math.min(values.length - 1, 63) }, (_, at) => difference(at));
  differences.sort((a, b) => a - b);
  const quantile = (share: number): number => differences[Math.floor(differences.length * share)] as number;
  const drifts = quantile(0.2) > 0 || quantile(0.8) < 0 ? [0, quantile(0.5)] : [0];
  let best = tryForecast(values, step, 0, 0);
  for (const drift of drifts) {
    for (let forecast = drift === 0 ? 1 : 0; forecast < forecasts.length; forecast++) {
      const plan = tryForecast(values, step, drift, forecast);
      if (plan.bits < best.bits) best = plan;
    }
  }
  return best;
}

function codeScale(model: Model, given: number): number {
  const near = given - model.lastScale + 1;
  const said = model.symbol("sameScale", 4, near >= 0 && near < 3 ? near : 3);
  model.lastScale = said < 3 ? model.lastScale + said - 1 : model.symbol("scale", 53, given);
  if (model.lastScale < 0 || model.lastScale > 52) throw badRecipe("its values are damaged");
  return model.lastScale;
}

/** Each error is a bucket, counted out, and a place in it. Buckets are half as wide as the recent errors. */
function codeErrors(model: Model, values: Float64Array, first: number, plan: Plan): void {
  const { coder, contexts, isWriting } = model;
  const { step } = plan;
  const forecast = new Forecast(plan.forecast, plan.drift);
  const least = plan.errors === sparse ? 1 : 0;
  let [usual, weight, history] = [twoTo[plan.scale] as number, 3, 0];
  model.loosen("isZero", 3);
  model.loosen("smallError", 4);
  model.loosen("bucket", 48);
  for (let at = 1; at < values.length; at++) {
    const expected = forecast.next();
    let folded = isWriting ? fold(((values[at] as number) - first) / step - expected) : 0;
    const isZero = least && coder.bit(contexts, contextOf.isZero + history, folded === 0 ? 1 : 0);
    history = ((history << 1) | isZero) & 3;
    if (!isZero) {
      const width = Math.max(1, Math.floor(usual / 2));
      const set = (width === 1 ? contextOf.smallError : contextOf.bucket) + least * bucketCount;
      let rest = folded - least;
      let bucket = 0;
      for (; bucket < bucketCount && coder.bit(contexts, set + bucket, rest >= width ? 1 : 0); bucket++) rest -= width;
      rest = bucket < bucketCount ? coder.uniform(width, rest) : model.whole("escape", Math.max(0, rest));
      const size = bucket * width + rest;
      usual += (Math.min(size, usual * 16 + 16) - usual) / weight;
      if (weight < 32) weight++;
      folded = size + least;
    }
    const value = expected + unfold(folded);
    if (!(Math.abs(value * step) < 2 * integerLimit)) throw badRecipe("a number is out of range");
    forecast.learn(value);
    if (!isWriting) values[at] = first + value * step;
  }
}

/** Codes one or more integers below `integerLimit`. With `follows`, they start near where the last such run did. */
export function codeIntegers(model: Model, values: Float64Array, follows = false): void {
  if (model.runsLeft-- <= 0) throw badRecipe("it has too many runs");
  const origin = follows ? model.lastFirst : 0;
  const first = origin + model.round("first", (values[0] as number) - origin);
  if (!(Math.abs(first) < integerLimit)) throw badRecipe("a number is out of range");
  if (follows) model.lastFirst = first;
  if (!model.isWriting) values.fill(first);
  if (values.length === 1) return;
  const given = model.isWriting ? planOf(values) : undefined;
  if (model.flag("constant", given?.step === 0)) return;
  const step = model.round("step", given?.step === 1 ? 0 : given?.step) || 1;
  const drift = model.round("drift", given?.drift);
  const errors = model.symbol("errors", 3, given?.errors);
  if (errors !== none) {
    const forecast = model.symbol("forecast", forecasts.length, given?.forecast);
    codeErrors(model, values, first, { step, drift, errors, forecast, scale: codeScale(model, given?.scale ?? 0) });
  } else if (!(Math.abs((values.length - 1) * drift * step) < 2 * integerLimit)) {
    throw badRecipe("a number is out of range");
  } else for (let at = 1; at < values.length; at++) values[at] = first + at * drift * step;
}
