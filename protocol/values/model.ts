import { badRecipe, type Coder, type Contexts, CostEstimator, newContexts } from "./coder.js";

/** How many contexts each thing that a message says has to itself. */
const sizes = {
  ...{ count: 64, gaps: 1, wide: 1, pieces: 4, power: 4, brotli: 1, bytes: 256 },
  ...{ order: 4, listed: 1, listSize: 64, indexing: 4 },
  ...{ binary: 1, places: 32, single: 1, mended: 1, needsMending: 16, morePlaces: 16, nudge: 8, sameRaw: 1 },
  ...{ first: 66, constant: 1, step: 66, drift: 66, zeros: 2, errors: 4, forecast: 16 },
  ...{ sameScale: 4, scale: 64, isZero: 4, bucket: 24, smallError: 24, escape: 64 },
};
export type Topic = keyof typeof sizes;

let total = 0;
/** The first context of each topic. */
export const contextOf = Object.fromEntries(
  Object.entries(sizes).map(([topic, size]) => {
    total += size;
    return [topic, total - size];
  }),
) as Record<Topic, number>;

export const bucketCount = 12;
/** The chance that an error lies beyond a bucket, once it has reached it, for noise that is roughly normal. */
const beyondBucket = [0.69, 0.62, 0.55, 0.5, 0.46, 0.44, 0.44, 0.46, 0.5, 0.55, 0.6, 0.65];

const priors = newContexts(total);
for (let index = 0; index < sizes.bucket; index++) {
  priors.set([beyondBucket[index % bucketCount] as number, 48], (contextOf.bucket + index) * 2);
}

/** A coder, and all that it has learned from the message so far. */
export class Model {
  readonly isWriting: boolean;
  /** The first integer of the last run, from which the next series is likely to start. */
  lastFirst = 0;
  lastScale = 0;
  /** How many more runs may begin. Each takes time, however short it is. */
  runsLeft = Number.POSITIVE_INFINITY;

  constructor(
    readonly coder: Coder,
    readonly contexts: Contexts = priors.slice(),
  ) {
    this.isWriting = coder.isWriting;
  }

  flag(topic: Topic, given: boolean | undefined): boolean {
    return this.coder.bit(this.contexts, contextOf[topic], given ? 1 : 0) === 1;
  }

  symbol(topic: Topic, count: number, given = 0): number {
    return this.coder.symbol(this.contexts, contextOf[topic], count, given);
  }

  whole(topic: Topic, given = 0, most = Number.MAX_SAFE_INTEGER): number {
    const value = this.coder.whole(this.contexts, contextOf[topic], given);
    if (value > most) throw badRecipe("it expands past its declared size");
    return value;
  }

  /** A signed number that is often zero, and otherwise often round. */
  round(topic: "first" | "step" | "drift", given = 0): number {
    const { coder, contexts } = this;
    if (!coder.bit(contexts, contextOf[topic] + 64, given === 0 ? 0 : 1)) return 0;
    const sign = coder.bit(contexts, contextOf[topic] + 65, given < 0 ? 1 : 0) ? -1 : 1;
    let [digits, unit] = [Math.abs(given), 1];
    while (unit < 1e15 && this.coder.bit(contexts, contextOf.zeros + (unit > 1 ? 1 : 0), digits % 1000 === 0 ? 1 : 0)) {
      [digits, unit] = [digits / 1000, unit * 1000];
    }
    return sign * unit * (this.whole(topic, digits - 1) + 1);
  }

  /** Makes a topic quick to learn again, because what follows may not be like what came before. */
  loosen(topic: Topic, weight: number): void {
    for (let index = contextOf[topic], end = index + sizes[topic]; index < end; index++) {
      if ((this.contexts[index * 2 + 1] as number) > weight) this.contexts[index * 2 + 1] = weight;
    }
  }

  /** The bits that `code` would take from here. Nothing is written or learned. */
  cost(code: (model: Model) => void): number {
    const estimator = new CostEstimator();
    const contexts = spare.pop() ?? new Float64Array(priors.length);
    contexts.set(this.contexts);
    const trial = new Model(estimator, contexts);
    [trial.lastFirst, trial.lastScale] = [this.lastFirst, this.lastScale];
    code(trial);
    spare.push(contexts);
    return estimator.bits;
  }

  cheapest<Choice>(choices: readonly Choice[], code: (model: Model, choice: Choice) => void): Choice {
    if (choices.length === 1) return choices[0] as Choice;
    const costs = choices.map((choice) => this.cost((model) => code(model, choice)));
    return choices[costs.indexOf(Math.min(...costs))] as Choice;
  }
}

/** Trials are many and short, so their contexts are used again. */
const spare: Contexts[] = [];
