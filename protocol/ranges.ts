import { z } from "zod";

/** Both ends count. */
export type Range = [first: number, last: number];
/** A set of integers: ranges in order, with a gap between each and the next. */
export type Ranges = Range[];

export const ranges = z
  .array(
    z.tuple([z.int().min(0), z.int().min(0)]).refine(([first, last]) => first <= last, "must not end before it starts"),
  )
  .transform((list) => union(list));

export const everything: Ranges = [[1, Number.MAX_SAFE_INTEGER]];

/** Joins lists in any order. */
export function union(...lists: Range[][]): Ranges {
  return bridge(
    lists.flat().sort((a, b) => a[0] - b[0]),
    0,
  );
}

/** Fills every gap of at most `widest` numbers. */
export function bridge(sorted: Range[], widest: number): Ranges {
  const result: Ranges = [];
  for (const [first, last] of sorted) {
    const previous = result.at(-1);
    if (previous && first - previous[1] - 1 <= widest) previous[1] = Math.max(previous[1], last);
    else result.push([first, last]);
  }
  return result;
}

export function rangesOf(numbers: number[]): Ranges {
  return union(numbers.map((n) => [n, n]));
}

export function subtract(from: Ranges, taken: Ranges): Ranges {
  const result: Ranges = [];
  let index = 0;
  for (let [first, last] of from) {
    for (let cut = taken[index]; cut && cut[0] <= last; cut = taken[++index]) {
      if (cut[0] > first) result.push([first, cut[0] - 1]);
      first = Math.max(first, cut[1] + 1);
      if (cut[1] > last) break;
    }
    if (first <= last) result.push([first, last]);
  }
  return result;
}

export function intersect(a: Ranges, b: Ranges): Ranges {
  return subtract(a, subtract(a, b));
}

export function includes(set: Ranges, n: number): boolean {
  let [low, high] = [0, set.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((set[middle]?.[1] ?? n) < n) low = middle + 1;
    else high = middle;
  }
  return (set[low]?.[0] ?? Number.POSITIVE_INFINITY) <= n;
}

export function countOf(set: Ranges): number {
  return set.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

/** The `count` highest numbers. */
export function highest(set: Ranges, count: number): Ranges {
  const result: Ranges = [];
  let left = count;
  for (const [first, last] of set.toReversed()) {
    if (left <= 0) break;
    result.push([Math.max(first, last - left + 1), last]);
    left -= last - first + 1;
  }
  return result.reverse();
}
