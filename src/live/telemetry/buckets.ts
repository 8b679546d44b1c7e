import { jsonOf } from "./points.js";

export type Bucket = [lower: number, upper: number, count: bigint | number];

/** The bucket whose upper bound is 2 to the power of `index / 2^scale`, or its mirror below zero. */
export function exponentialBucket(scale: number, index: number, sign: 1 | -1, count: Bucket[2]): Bucket {
  const [near, far] = [index - 1, index].map((step) => sign * 2 ** (step / 2 ** scale)) as [number, number];
  return sign > 0 ? [near, far, count] : [far, near, count];
}

export const boundedBucket = (bounds: number[], index: number, count: Bucket[2]): Bucket => [
  bounds[index - 1] ?? Number.NEGATIVE_INFINITY,
  bounds[index] ?? Number.POSITIVE_INFINITY,
  count,
];

export const zeroBucket = (threshold: number, count: Bucket[2] = 0): Bucket[] =>
  Number(count) === 0 ? [] : [[0 - threshold, threshold, count]];

export const bucketsText = (buckets: Bucket[]): string =>
  jsonOf(buckets.map(([lower, upper, count]) => ({ lower, upper, count })));
