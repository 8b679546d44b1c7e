import fs from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test, vi } from "vitest";
import { testSite } from "../../../testbed/harness/fixture.js";
import { inspect } from "./inspect.js";

async function setUp() {
  const site = testSite();
  const connection = await (await DuckDBInstance.create(":memory:")).connect();
  await connection.run("SET TimeZone = 'UTC'");
  let count = 0;
  async function write(select, options = "") {
    const file = site.path(`${count++}.parquet`);
    await connection.run(`COPY (${select}) TO '${file}' (FORMAT parquet ${options})`);
    return file;
  }
  return { connection, write };
}

test("a file among others of its kind is seen just as it is alone", async () => {
  const { connection, write } = await setUp();
  const files = [];
  const moments = ["2026-01-01 00:00:00.0009999999", "2026-03-01 23:59:59.9995", "1969-12-31 23:59:59.9994", null];
  for (const type of ["TIMESTAMPTZ", "TIMESTAMP_MS", "TIMESTAMP_NS"]) {
    for (const moment of ["2020-01-01", ...moments])
      files.push(await write(`SELECT ${moment && `'${moment}'`}::${type} AS Time, 'a' AS tag`));
  }
  for (const type of ["BIGINT", "DECIMAL(20,2)", "DOUBLE"]) {
    for (const value of ["1", "-9007199254740993", "NULL"])
      files.push(await write(`SELECT unnest([${value}, NULL, ${value}])::${type} AS n`));
  }
  for (const length of [1, 0, 5000])
    files.push(
      await write(`SELECT make_timestamp(range * 999) AS time FROM range(${length})`, ", ROW_GROUP_SIZE 2048"),
    );
  for (const unit of ["K", "K", "bar"])
    files.push(await write("SELECT 1 AS n", `, KV_METADATA {"hubward.columns": '[["n",{"unit":"${unit}"}]]'}`));

  const alone = [];
  for (const file of files) alone.push(...(await inspect(connection, [file])));
  expect(alone.filter((seen) => seen.problem)).toEqual([]);
  expect(await inspect(connection, files)).toEqual(alone);
});

test("DuckDB is asked about one file of a kind, and about one that is damaged", async () => {
  const { connection, write } = await setUp();
  const files = [];
  for (const n of [1, 2, 3]) files.push(await write(`SELECT now() AS time, ${n}::BIGINT AS n`));
  fs.truncateSync(files[2], 200);
  const asked = vi.spyOn(connection, "runAndReadAll");
  expect(await inspect(connection, files)).toMatchObject([{ rows: 1 }, { rows: 1 }, { problem: expect.any(String) }]);
  expect(files.map((file) => asked.mock.calls.some(([sql]) => sql.includes(file)))).toEqual([true, false, true]);
});
