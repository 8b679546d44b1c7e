import fc from "fast-check";
import { expect, test } from "vitest";
import { noteRow, noteTime } from "./alarm-series.js";

/** Readings as [seconds, value], under `when: v > 90` and `clear: v < 85`. */
function changesOf(readings, options, series = {}) {
  return readings.flatMap(([second, v]) =>
    noteRow(series, { at: second * 1000, isMet: v > 90, isOver: v < 85 }, options).map(
      ({ state, reason, at }) => `${state} ${reason} ${(at ?? second * 1000) / 1000}`,
    ),
  );
}
const eachSecond = (...values) => values.map((value, second) => [second, value]);

test("a value that wavers about the limit is one excursion", () => {
  expect(changesOf(eachSecond(80, 91, 89, 92, 86, 84, 89), {})).toEqual(["raised when 1", "cleared when 5"]);
});

test("a spike that is shorter than the hold time raises nothing", () => {
  expect(changesOf(eachSecond(95, 95, 89, 95, 95, 95, 95, 80), { for: 2000 })).toEqual([
    "raised when 5",
    "cleared when 7",
  ]);
});

test("a hole in the rows is a quiet sensor, and does not count toward the hold time", () => {
  const readings = [
    [0, 95],
    [60, 95],
    [62, 95],
  ];
  expect(changesOf(readings, { for: 2000, stale: 10_000 })).toEqual([
    "raised stale 10",
    "cleared stale 60",
    "raised when 62",
  ]);
});

test("the clock raises a quiet sensor once, however far the sensor's own clock is off", () => {
  const [series, options] = [{}, { stale: 10_000 }];
  changesOf([[5, 80]], options, series);
  const ticks = [1e9, 1e9 + 9000, 1e9 + 10_000, 1e9 + 11_000].map((moment) => noteTime(series, moment, options));
  expect(ticks).toEqual([undefined, undefined, { state: "raised", reason: "stale", at: 15_000 }, undefined]);
});

test("raised and cleared come in turn, whatever the rows and the clock do", () => {
  const event = fc.record({ at: fc.nat(50), isMet: fc.boolean(), isOver: fc.boolean(), isTick: fc.boolean() });
  const property = fc.property(fc.array(event, { maxLength: 60 }), fc.nat(10), fc.nat(20), (events, hold, stale) => {
    const [series, options] = [{}, { for: hold, stale }];
    const states = events
      .flatMap((one) => (one.isTick ? (noteTime(series, one.at, options) ?? []) : noteRow(series, one, options)))
      .map(({ state }) => state);
    expect(states).toEqual(states.map((_, at) => (at % 2 ? "cleared" : "raised")));
  });
  fc.assert(property, { seed: 1 });
});
