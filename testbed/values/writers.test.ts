import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { batchOfSheet, sheetOf } from "../../src/table/writers/arrow.js";
import { largeWriter } from "../../src/table/writers/large.js";
import { smallWriter } from "../../src/table/writers/small.js";
import { anySheets, commonCells, sheetOfRows, spelled } from "./sheets.js";

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "writers-"));
afterAll(() => fs.rmSync(folder, { recursive: true }));
const numRuns = 50;
const commonSheet = anySheets(commonCells).map(([sheet]) => sheet);

test("the large writer reads back every type that it writes", () => {
  fc.assert(
    fc.property(
      anySheets(),
      ([sheet]) => void expect(spelled(largeWriter.read(largeWriter.write(sheet)))).toEqual(spelled(sheet)),
    ),
    { seed: 1, numRuns },
  );
});

test("a sliced batch gives the rows of its slice", () => {
  const rows = Array.from({ length: 30 }, (_, at) =>
    at % 4 === 0 ? [] : [at % 3 === 0 ? 1 : 0, `t${at}`, at, at / 2, at],
  );
  const types = { a: "boolean", b: "text", c: "decimal(9,1)", d: "float", e: "date" };
  const slice = batchOfSheet(sheetOfRows(types, rows)).slice(11, 25);
  expect(spelled(sheetOf([slice]))).toEqual(spelled(sheetOfRows(types, rows.slice(11, 25))));
});

test("the small writer's files give the same types and values to itself and to parquet-wasm", () => {
  fc.assert(
    fc.property(commonSheet, (sheet) => {
      const bytes = smallWriter.write(sheet);
      expect(spelled(smallWriter.read(bytes))).toEqual(spelled(sheet));
      expect(spelled(largeWriter.read(bytes))).toEqual(spelled(sheet));
    }),
    { seed: 2, numRuns },
  );
});

test("DuckDB finds the same types, values and statistics in the files of both writers", async () => {
  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  let count = 0;
  const seen = async (bytes) => {
    const file = path.join(folder, `${count++}.parquet`);
    fs.writeFileSync(file, bytes);
    const queries = [
      `DESCRIBE FROM '${file}'`,
      `SELECT COLUMNS(*)::VARCHAR FROM '${file}'`,
      `SELECT stats_null_count, num_values FROM parquet_metadata('${file}')`,
      `SELECT stats_min_value, stats_max_value FROM parquet_metadata('${file}') WHERE type NOT IN ('DOUBLE', 'BYTE_ARRAY')`,
    ];
    const answers = [];
    for (const sql of queries) answers.push((await connection.runAndReadAll(sql)).getRowsJson());
    return answers;
  };
  await fc.assert(
    fc.asyncProperty(commonSheet, async (sheet) => {
      expect(await seen(smallWriter.write(sheet))).toEqual(await seen(largeWriter.write(sheet)));
    }),
    { seed: 3, numRuns: numRuns / 2 },
  );
  const file = path.join(folder, "bounds.parquet");
  const rows = [
    [1, 0, "é"],
    [Number.NaN, -2.5, "z"],
    [3, null, "a"],
  ];
  fs.writeFileSync(file, smallWriter.write(sheetOfRows({ a: "double", b: "double", c: "text" }, rows)));
  const bounds = await connection.runAndReadAll(
    `SELECT stats_min_value, stats_max_value FROM parquet_metadata('${file}')`,
  );
  expect(bounds.getRows()).toEqual([
    [null, null],
    ["-2.5", "0.0"],
    ["a", "é"],
  ]);
  connection.closeSync();
  instance.closeSync();
});

test.for([smallWriter, largeWriter])("writer $id keeps columns' metadata", (writer) => {
  const sheet = sheetOfRows({ flow: "double", n: "integer" }, [[1.5, 2]]);
  sheet.fields[0].metadata = { unit: "l/min" };
  expect(writer.read(writer.write(sheet)).fields).toEqual(sheet.fields);
});

test("the small writer leaves many rows, much text and rarer types to the large one", () => {
  const rows = (count, make) => Array.from({ length: count }, (_, at) => [make(at)]);
  expect(
    smallWriter.write(
      sheetOfRows(
        { v: "integer" },
        rows(65_537, () => 1),
      ),
    ),
  ).toBeUndefined();
  expect(
    smallWriter.write(
      sheetOfRows(
        { v: "text" },
        rows(1000, (at) => String(at).padEnd(40)),
      ),
    ),
  ).toBeUndefined();
  expect(
    smallWriter.write(
      sheetOfRows(
        { v: "text" },
        rows(1000, (at) => String(at % 9).padEnd(40)),
      ),
    ),
  ).toBeDefined();
  expect(smallWriter.write(sheetOfRows({ v: "int8" }, [[1]]))).toBeUndefined();
});
