import fc from "fast-check";
import { expect, test } from "vitest";
import { countOf, highest, includes, intersect, rangesOf, subtract, union } from "./ranges.js";

const numbers = fc.uniqueArray(fc.integer({ min: 0, max: 40 }), { maxLength: 35 });

test("ranges behave as the sets of numbers that they stand for", () => {
  fc.assert(
    fc.property(numbers, numbers, fc.nat(45), (a, b, n) => {
      const [x, y] = [rangesOf(a), rangesOf(b)];
      expect(union(x, y)).toEqual(rangesOf([...a, ...b]));
      expect(subtract(x, y)).toEqual(rangesOf(a.filter((one) => !b.includes(one))));
      expect(intersect(x, y)).toEqual(rangesOf(a.filter((one) => b.includes(one))));
      expect(includes(x, n)).toBe(a.includes(n));
      expect(countOf(x)).toBe(a.length);
      expect(highest(x, n)).toEqual(rangesOf(a.toSorted((p, q) => q - p).slice(0, n)));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("neighbours join, and gaps stay", () => {
  expect(rangesOf([5, 1, 2, 3, 7, 6])).toEqual([
    [1, 3],
    [5, 7],
  ]);
});
