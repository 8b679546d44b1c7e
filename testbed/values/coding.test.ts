import fs from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Fault } from "../../protocol/fault.js";
import { decodeSchema, encodeSchema, schemaId, weightOf } from "../../protocol/values/sheet.js";
import { decodeValues, encodeValues } from "../../protocol/values/values.js";
import { hasShared, shared } from "../harness/fixture.js";
import { Dice } from "../sim/dice.js";
import { anySheets, sheetOfRows, spelled } from "./sheets.js";

const weigh = (sheets) => sheets.reduce((sum, sheet) => sum + weightOf(sheet), 0);
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const files = (types, rows, length) =>
  times(rows.length / length, (at) => sheetOfRows(types, rows.slice(at * length, (at + 1) * length)));

/** The bytes that the sheets take, once they are seen to come back. */
function sizeOf(sheets) {
  const bytes = encodeValues(sheets);
  expect(decodeValues(bytes, sheets[0].fields, sheets.length, weigh(sheets)).map(spelled)).toEqual(sheets.map(spelled));
  return bytes.length;
}

const bytesEach = (type, make, count = 2000) =>
  sizeOf([
    sheetOfRows(
      { v: type },
      times(count, (at) => [make(at)]),
    ),
  ]) / count;

test("values of every type come back bit for bit", () => {
  fc.assert(
    fc.property(anySheets(), (sheets) => void sizeOf(sheets)),
    { seed: 1, numRuns: 200 },
  );
});

test("a column longer than a run comes back, with odd values that no sample sees", () => {
  const dice = new Dice(1);
  const odd = [1e300, -1e-300, Math.PI, 0.1 + 0.2, 1.23456789, -0, 0x7ff8000000000123n, null];
  expect(
    bytesEach("double", (at) => (at % 997 === 5 ? dice.pick(odd) : dice.between(0, 255) / 10), 40_000),
  ).toBeLessThan(1.1);
});

test.for([
  ["regular times", "timestamp", 0.01, (_, at) => 1.7e15 + at * 1e6],
  ["times with 4 bits of jitter", "timestamp", 0.56, (dice, at) => 1.7e15 + at * 1e6 + dice.between(0, 15) * 1000],
  ["nanoseconds over years", "timestamp_ns", 0.02, (_, at) => (1_700_000_000n + BigInt(at) * 86_400n) * 10n ** 9n],
  [
    "a counter with 4 bits of noise",
    "integer",
    0.56,
    (dice, at) => 2n ** 62n + BigInt(at * 1000 + dice.between(0, 15)),
  ],
  ["8-bit decimals", "double", 1.06, (dice) => dice.between(2000, 2255) / 100],
  ["8-bit decimals that were 32-bit floats", "double", 1.06, (dice) => Math.fround(dice.between(2000, 2255) / 100)],
  ["32-bit floats with 19 bits of noise", "double", 2.5, (dice) => Math.fround(20 + dice.fraction())],
  ["a 4-bit converter with an odd gain", "double", 0.6, (dice) => dice.between(0, 15) * Math.PI],
  ["full-precision doubles", "double", 6.7, (dice) => 1 + dice.fraction() + dice.fraction() / 2 ** 32],
  ["one of four words", "text", 0.28, (dice) => dice.pick(["running", "stopped", "starting", "failed"])],
  ["a value in every tenth row", "double", 0.1, (_, at) => (at % 10 === 0 ? 1.5 : null)],
])("%s cost little more than they hold", ([, type, most, make]) => {
  const dice = new Dice(1);
  expect(bytesEach(type, (at) => make(dice, at))).toBeLessThan(most);
});

test.for([
  ["two text tags", { a: "text", b: "text" }, (series) => [`hall ${series % 4}`, `pump ${series >> 2}`]],
  ["a device's number", { a: "integer", b: "text" }, (series) => [1000 + series, "pump"]],
])("series that interleave under %s cost what they would apart", ([, tags, tagsOf]) => {
  const dice = new Dice(2);
  const levels = times(20, (series) => series * 5000);
  const types = { time: "timestamp", ...tags, v: "double", w: "integer" };
  const rows = times(4000, (at) => {
    const [series, tick] = [at % 20, Math.floor(at / 20)];
    levels[series] += dice.between(-7, 8);
    return [
      1.7e15 + tick * 1e6,
      ...tagsOf(series),
      levels[series] / 10 ** (series % 3),
      series < 5 ? tick * series : null,
    ];
  });
  // Each step of a level is 4 bits.
  expect(sizeOf(files(types, rows, 400)) / 4000).toBeLessThan(0.62);
});

describe.skipIf(!hasShared)("a real pump's readings", () => {
  const read = () =>
    fs
      .readFileSync(`${shared}/data/skab/anomaly-free.csv`, "utf8")
      .split("\n")
      .slice(1, 3001)
      .map((line) => line.split(";").map((text, at) => (at === 0 ? Date.parse(`${text}Z`) * 1000 : Number(text))));
  const types = { time: "timestamp", ...Object.fromEntries(times(8, (at) => [`c${at}`, "double"])) };

  test.for([
    [1, 30, 1.6],
    [1, 600, 1.35],
    [20, 30, 1.35],
    [100, 30, 1.35],
  ])("in %i files of %i rows take under %d bytes each", ([count, length, most]) => {
    expect(sizeOf(files(types, read().slice(0, count * length), length)) / (count * length * 8)).toBeLessThan(most);
  });

  test("as 20 tagged series take, with an envelope of 550 bytes, under 0.3 of their gzipped line protocol", () => {
    const wide = read();
    const rows = times(6000, (at) => {
      const [series, tick] = [at % 20, Math.floor(at / 20)];
      return [wide[tick][0], `s${series}`, wide[tick + 300 * (series >> 3)][1 + (series % 8)]];
    });
    const lines = rows.map(([time, sensor, value]) => `pump,sensor=${sensor} value=${value} ${time}000\n`);
    const size = sizeOf(files({ time: "timestamp", sensor: "text", value: "double" }, rows, 600));
    expect((size + 550) / gzipSync(lines.join("")).length).toBeLessThan(0.3);
  });
});

test("values that weigh a byte more than is allowed are refused", () => {
  fc.assert(
    fc.property(anySheets(), (sheets) => {
      const decode = () => decodeValues(encodeValues(sheets), sheets[0].fields, sheets.length, weigh(sheets) - 1);
      expect(decode).toThrow("expands past its declared size");
    }),
    { seed: 2, numRuns: 60 },
  );
});

test.for([
  [
    "rows",
    sheetOfRows(
      { v: "integer" },
      times(100_000, () => [7]),
    ),
  ],
  [
    "one long text, many times",
    sheetOfRows(
      { v: "text" },
      times(100, () => ["x".repeat(50_000)]),
    ),
  ],
  [
    "texts that each add to the last",
    sheetOfRows(
      { v: "text" },
      times(1000, (at) => ["x".repeat(at)]),
    ),
  ],
])("a few bytes that stand for a mass of %s are refused", ([, sheet]) => {
  const bytes = encodeValues([sheet]);
  expect(bytes.length).toBeLessThan(100);
  expect(() => decodeValues(bytes, sheet.fields, 1, 65_536)).toThrow("expands past its declared size");
});

test("damaged values give a fault, or sheets within the limit", () => {
  const change = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(anySheets(), fc.array(change, { minLength: 8, maxLength: 8 }), (sheets, attempts) => {
      const good = encodeValues(sheets);
      for (const changes of attempts) {
        const bytes = Buffer.from(good);
        for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
        try {
          expect(weigh(decodeValues(bytes, sheets[0].fields, sheets.length, 50_000))).toBeLessThanOrEqual(50_000);
        } catch (error) {
          if (!(error instanceof Fault && error.code === "bad_recipe")) throw error;
        }
      }
    }),
    { seed: 3, numRuns: 60 },
  );
});

test("a schema keeps its columns' metadata, which changes its ID", () => {
  const fields = [{ name: "flow", type: "double", metadata: { unit: "l/min" } }];
  expect(decodeSchema(encodeSchema(fields))).toEqual(fields);
  expect(schemaId(encodeSchema(fields))).not.toBe(schemaId(encodeSchema([{ name: "flow", type: "double" }])));
  expect(() => decodeSchema(Buffer.from('[["a","list"]]'))).toThrow("is not a known type");
});
