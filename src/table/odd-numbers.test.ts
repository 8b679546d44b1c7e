import { expect, test } from "vitest";
import { type Batch, batchOf, columnsOf } from "./batch.js";
import { columnOf, typeOf } from "./column.js";
import { textReader } from "./convert.js";
import { Typing } from "./typing.js";

const shown = (batch: Batch) =>
  [...columnsOf(batch)].map(([name, column]) => [
    `${name} ${typeOf(column)}`,
    ...Array.from({ length: batch.numRows }, (_, row) => textReader(column)(row)),
  ]);

function read(...batches: string[][]) {
  const typing = new Typing({});
  const typed = batches.map((texts) =>
    typing.apply({ batch: batchOf([["v", columnOf("text", texts)]]), untyped: new Set(["v"]), localized: true }),
  );
  expect(typed.flatMap(({ reasons }) => [...reasons])).toEqual([]);
  return shown(typed.at(-1)?.batch as Batch);
}

const long = "1".repeat(45);

test.each([
  [
    ["1e-30", "2.5", "9223372036854775807"],
    ["v double", "1e-30", "2.5", null],
    ["v__bigint integer", null, null, "9223372036854775807"],
  ],
  [
    ["9007199254740993", "9007199254740995", "1e300"],
    ["v integer", "9007199254740993", "9007199254740995", null],
    ["v__double double", null, null, "1e+300"],
  ],
  [
    ["1", "2", long],
    ["v integer", "1", "2", null],
    ["v__varchar text", null, null, long],
  ],
  [
    ["1.5", "2.5", "007"],
    ["v double", "1.5", "2.5", null],
    ["v__varchar text", null, null, "007"],
  ],
])("an odd value goes beside the numbers: %j", (texts, ...columns) => {
  expect(read(texts)).toEqual(columns);
});

test("a column that was numeric stays so", () => {
  expect(read(["1"], ["007"], ["2"])).toEqual([["v integer", "2"]]);
});

test("a new column of codes, or of long numbers, is text", () => {
  expect(read(["12", "007"])).toEqual([["v text", "12", "007"]]);
  expect(read([long, long, "1"])).toEqual([["v text", long, long, "1"]]);
});
