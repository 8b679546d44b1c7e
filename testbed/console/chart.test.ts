import { afterAll, beforeAll, expect, test } from "vitest";
import { choiceOf, sqlOf, windowOf } from "../../hub/console/explore/choice.js";
import { quoted } from "../../hub/console/query/names.js";
import { unitsOption } from "../../src/sql/files/units.js";
import { pair } from "../completeness/fixture.js";
import { startSpoke } from "../harness/nodes.js";
import { duckdb, parquet, SqlHub } from "../harness/sql.js";
import { readings } from "./readings.js";
import { holdingBack } from "./sample-fleet.js";

let hub: SqlHub;
beforeAll(async () => {
  hub = await SqlHub.create();
  const options = `FORMAT parquet ${unitsOption([{ name: "celsius", unit: "°C" }])}`;
  for (const spoke of ["ferry", "tug"]) {
    const rows = readings("if(range = 12345, 99, range % 7) AS celsius", 20_000);
    await hub.deliver(spoke, { "engine/coolant/a.parquet": await parquet(rows, options), "crew/pay/a.parquet": rows });
  }
});
afterAll(() => hub.remove());

const chart = (sql, more, options) => hub.call("POST", "chart", { sql, width: 100, ...more }, options);
const linesOf = ({ panels }) => panels[0].lines;
const rowsIn = ({ runs }) => runs.map((run) => run.reduce((sum, bucket) => sum + bucket[2], 0));

test("every row is in a bucket, a peak of one row is kept, and a narrow window gives the rows themselves", async () => {
  const whole = await chart("FROM engine.coolant ORDER BY time; -- all of it");
  expect(linesOf(whole).map((line) => [line.label, rowsIn(line), line.runs[0].length])).toEqual([
    ["ferry", [20_000], 100],
    ["tug", [20_000], 100],
  ]);
  expect(linesOf(whole)[0].runs[0].filter((bucket) => bucket[4] !== "6")).toMatchObject([{ 3: "0", 4: "99" }]);
  const near = await chart("FROM engine.coolant", { from: "2026-03-02 10:17:20", to: "2026-03-02 10:17:50" });
  expect(linesOf(near)[0].runs.map((run) => run.map((bucket) => bucket[3]))).toEqual([["3", "99", "5"]]);
});

test.each([
  ["a hole of ten hours", readings("1 AS v", 8640, 10, "range NOT BETWEEN 100 AND 3699"), [100, 4940]],
  ["one reading left out", readings("1 AS v", 20, 60, "range <> 8"), [8, 11]],
  ["one second left out", readings("1 AS v", 40, 1, "range <> 8"), [8, 31]],
  [
    "times that are rounded to seconds",
    readings("1 AS v", 90, 1, "range % 20 <> 10 AND range NOT IN (44, 45)"),
    [42, 42],
  ],
  ["nulls", readings("if(range BETWEEN 5 AND 9, NULL, 1) AS v", 20), [5, 10]],
  ["NaN at the start", readings("if(range < 3, 'NaN'::DOUBLE, 1) AS v", 20), [17]],
  [
    "stray readings in an outage",
    readings("1 AS v", 8640, 10, "range < 500 OR range > 8000 OR range IN (1000, 2500, 2900, 4000, 6000)"),
    [500, 1, 1, 1, 1, 1, 639],
  ],
  ["two bursts", readings("1 AS v", 1000, "0.001 + range // 500 * 36000"), [500, 500]],
  ["a change of pace", readings("1 AS v", 600, 1, "range < 300 OR range % 30 = 0"), [310]],
  ["months of unequal length", "SELECT DATE '2026-01-01' + to_months(range::INT) AS day, 1 AS v FROM range(12)", [12]],
  ["times in text", "SELECT '2026-03-0' || range AS day, range AS v FROM range(1, 9)", [8]],
])("a line with %s is broken only where rows are absent", async (_, sql, runs) => {
  expect(rowsIn(linesOf(await chart(sql))[0])).toEqual(runs);
});

test.each([
  ["FROM engine.coolant ORDER BY time DESC LIMIT 7", 7],
  ["SELECT DISTINCT ON (celsius) * FROM engine.coolant ORDER BY celsius, time", 8],
  [
    "(FROM engine.coolant ORDER BY time LIMIT 3) UNION ALL (FROM engine.coolant LIMIT 2) ORDER BY 1 /* ; order by\n*/",
    5,
  ],
  ["SELECT now() AS time, 1 AS v, 'order by' AS \"order by\" ORDER BY row_number() OVER (ORDER BY 1)", 1],
  [`${readings("1 AS v", 4)} UNION ALL SELECT 'infinity', 1`, 4],
])("the chart of %s has the query's own rows", async (sql, rows) => {
  expect(await chart(sql)).toMatchObject({ rows });
});

test("a chart of nanoseconds can be zoomed out past their range", async () => {
  const sql = "SELECT unnest(['1678-01-01', '2262-01-01']::TIMESTAMP_NS[]) AS time, 1 AS v";
  expect(await chart(sql, { from: "1000-01-01", to: "3000-01-01" })).toMatchObject({ rows: 2 });
});

test("what is not drawn by itself is counted, and named", async () => {
  const many = await chart(readings("'pump ' || range % 200 AS pump, range AS v", 1000));
  expect(
    linesOf(many)
      .flatMap(rowsIn)
      .reduce((sum, rows) => sum + rows),
  ).toBe(1000);
  expect(linesOf(many).at(-1).label).toBe("104 others");
  expect(many.notes).toEqual([expect.stringContaining("Of 200 lines")]);
  const columns = Array.from({ length: 14 }, (_, at) => `${at} AS c${at}`);
  const wide = await chart(`${readings(columns, 5)} UNION ALL SELECT NULL, ${columns}`);
  expect(wide.notes).toEqual([expect.stringContaining("1 row with no time"), expect.stringMatching(/c12, c13\.$/)]);
  expect((await chart("SELECT 'a' AS name, 1 AS n")).code).toBe("nothing_to_chart");
});

test("a line is broken at its own spoke's declared gap, however uneven its pace", async () => {
  const { site, hub, spoke } = await pair({ settings: holdingBack });
  const tug = await startSpoke(site, hub, "tug");
  const minutes = (list) => parquet(readings("1 AS v", 40, 60, `range IN (${list})`));
  for (const one of [spoke, tug]) one.put("engine/starts/a.parquet", await minutes([0, 1, 9, 12, 20, 21, 29, 39]));
  spoke.put("engine/starts/late.parquet", await minutes([14, 17]));
  for (const one of [spoke, tug]) await one.sync();
  const drawn = await hub.call("POST", "/api/v1/chart", { sql: "FROM engine.starts" });
  expect(linesOf(drawn).map(rowsIn)).toEqual([[4, 4], [8]]);
});

test("no two lines have one name, and a column that cannot be drawn is named", async () => {
  const names = "[NULL, 'null', '', repeat('x', 90) || 'a', repeat('x', 90) || 'b'][range % 5 + 1] AS name";
  const drawn = await chart(readings(`1 AS v, ${names}, INTERVAL 1 hour AS wait, [1] AS axes`, 50));
  expect(new Set(linesOf(drawn).map(({ label }) => label || "v")).size).toBe(5);
  expect(linesOf(drawn).filter(({ label }) => /^x+…x+[ab]$/.test(label))).toHaveLength(2);
  expect(drawn.notes).toEqual([expect.stringMatching(/: wait, axes\.$/)]);
});

test("Explore keeps the last date of a range, and splits lines by a whole number", async () => {
  const rows = "SELECT DATE '2026-01-01' + (range // 2)::INT AS day, range % 2 AS pump, range AS v FROM range(20)";
  await hub.deliver("tug", { "plant/daily/a.parquet": rows });
  await hub.rows("SHOW TABLES");
  const table = (await hub.call("GET", "schema")).tables.find(({ name }) => name === "daily");
  const address = "column=pump&column=v&by=pump&from=2026-01-01 12:00&to=2026-01-05 12:00";
  const choice = choiceOf(table, new URLSearchParams(address));
  const lines = linesOf(await chart(sqlOf(choice, windowOf(choice, 0))));
  expect(lines.map(({ label, runs }) => [label, runs.flat().map((bucket) => bucket[3])])).toEqual([
    ["0", ["2", "4", "6", "8"]],
    ["1", ["3", "5", "7", "9"]],
  ]);
});

test("a column has a unit only while its values are still in that unit", async () => {
  const sql = "SELECT time, max(celsius) AS hot, max(celsius) * 1.8 + 32 AS celsius FROM engine.coolant GROUP BY ALL";
  expect((await chart(sql)).panels.map(({ unit }) => unit)).toEqual(["°C", undefined]);
  expect((await chart("FROM engine.coolant")).panels[0].unit).toBe("°C");
});

test("a chart and the list of tables keep to the token's scope, and a mistake keeps its position", async () => {
  await hub.deliver("ferry", { "engine/ramp/a.parquet": readings("1 AS angle", 1) });
  const { token } = await hub.call("POST", "tokens", {
    name: "own",
    level: "read",
    spokes: ["tug"],
    databases: ["engine"],
  });
  expect(linesOf(await chart("FROM engine.coolant", {}, { token })).map(({ label }) => label)).toEqual(["tug"]);
  expect((await chart("FROM crew.pay", {}, { token })).kind).toBe("forbidden");
  const { tables, spokes } = await hub.call("GET", "schema?spokes_of=engine.coolant", undefined, { token });
  expect([tables.filter(({ kind }) => kind !== "system").map(({ name }) => name), spokes]).toEqual([
    ["coolant"],
    ["tug"],
  ]);
  expect(await chart("SELECT time, kelvin FROM engine.coolant")).toMatchObject({ code: "bad_sql", position: 14 });
  expect(await chart("SELECT time AS Δвремя, kelvin FROM engine.coolant")).toMatchObject({ position: 24 });
  expect((await chart("SELECT now() AS time, 1 AS v) UNION (SELECT now(), 2")).code).toBe("bad_sql");
});

test("any of DuckDB's keywords can be the name of a column, a table or a database", async () => {
  const connection = await duckdb();
  const words = await connection.runAndReadAll("FROM duckdb_keywords() SELECT keyword_name");
  const names = words.getRows().map(([word]) => quoted(word));
  const selects = names.map((name) => `SELECT ${name}, ${name} FROM ${name}.${name} WHERE ${name} > 1`);
  const parsed = await connection.runAndReadAll(
    "SELECT sql FROM unnest(string_split($1, ';')) t(sql) WHERE json_serialize_sql(sql)->>'error' = 'true'",
    [selects.join(";")],
  );
  expect(parsed.getRows()).toEqual([]);
});
