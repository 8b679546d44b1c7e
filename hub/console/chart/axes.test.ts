import fc from "fast-check";
import { expect, test } from "vitest";
import { minus, timeTicks, valueAxis } from "./axes.js";
import { calendar } from "./shape.js";

test("an axis of any two numbers spans them, and each of its few labels reads as the number that it marks", () => {
  const finite = fc.double({ noNaN: true, noDefaultInfinity: true });
  const near = fc.tuple(finite, fc.integer({ min: 0, max: 17 })).map(([a, digits]) => [a, a * (1 - 10 ** -digits)]);
  const usual = fc.tuple(fc.integer(), fc.integer(), fc.integer({ min: -15, max: 9 }));
  const scaled = usual.map(([a, b, power]) => [a * 10 ** power, b * 10 ** power]);
  const property = fc.property(fc.oneof(fc.tuple(finite, finite), near, scaled), (pair) => {
    const [least, greatest] = [Math.min(...pair), Math.max(...pair)];
    const { ticks } = valueAxis(least.toExponential(), greatest.toExponential(), 5);
    expect(ticks[0].at).toBeLessThanOrEqual(least);
    expect(ticks.at(-1).at).toBeGreaterThanOrEqual(greatest);
    expect(ticks[0].at).toBeLessThan(ticks.at(-1).at);
    expect(ticks.length).toBeLessThan(10);
    for (const { at, label } of ticks) expect(Number(label.replaceAll(",", "")) + 0).toBe(at + 0);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("an axis tells apart long numbers that differ by one, and its labels have every digit", () => {
  const start = fc.oneof(fc.bigInt(-(2n ** 63n), -(10n ** 14n)), fc.bigInt(10n ** 14n, 2n ** 64n));
  const property = fc.property(start, fc.bigInt(1n, 90n), fc.constantFrom("", ".25"), (whole, span, fraction) => {
    const [least, greatest] = [`${whole}${fraction}`, `${whole + span}${fraction}`];
    const { ticks, at } = valueAxis(least, greatest, 5);
    expect(at(greatest) - at(least)).toBe(Number(span));
    expect(ticks[0].at).toBeLessThanOrEqual(at(least));
    expect(ticks.at(-1).at).toBeGreaterThanOrEqual(at(greatest));
    expect(ticks.at(-1).at - ticks[0].at).toBeLessThanOrEqual(3 * Number(span));
    for (const tick of ticks) expect(at(tick.label.replaceAll(",", ""))).toBe(tick.at + 0);
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

test.each([
  ["9007199254740993", "9007199254740992", 1],
  ["-0.5", "0.25", -0.75],
  ["1.00000000000000000001", "1", 1e-20],
  ["1e+300", "0", 1e300],
])("%s less %s is %d", (a, b, difference) => expect(minus(a, b)).toBe(difference));

test.each([
  ["2026-12-31T22:30Z", "2027-01-01T01:10Z", ["23:00 2026-12-31", "00:00 2027-01-01", "01:00"]],
  ["2026-03-01T00:00:00.1Z", "2026-03-01T00:00:00.5Z", ["00:00:00.200 2026-03-01", "00:00:00.400"]],
  ["2026-01-15", "2026-10-02", ["2026-04", "2026-07", "2026-10"]],
  [calendar.from, calendar.to - 1, ["5000"]],
])("times from %s to %s are labelled with the year first", (from, to, labels) => {
  const ticks = timeTicks(new Date(from).getTime(), new Date(to).getTime(), 3);
  expect(ticks.map(({ label, under = "" }) => `${label} ${under}`.trim())).toEqual(labels);
});
