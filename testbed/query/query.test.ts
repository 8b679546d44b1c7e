import fs from "node:fs";
import path from "node:path";
import zlib from "node:zlib";
import { tableFromIPC } from "apache-arrow";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { useRealChildren } from "../harness/children.js";
import { childrenOf } from "../harness/processes.js";
import { duckdb, parquet, SqlHub } from "../harness/sql.js";

let hub: SqlHub;
const hour = (day: number, first: number) =>
  `SELECT TIMESTAMPTZ '2026-01-0${day} 00:00:00+00' + to_minutes(range) AS time, range + ${first} AS value FROM range(60)`;

beforeAll(async () => {
  hub = await SqlHub.create();
  await hub.deliver("ship-1", { "plant/pumps/1.parquet": hour(1, 0), "plant/pumps/2.parquet": hour(2, 100) });
  await hub.deliver("ship-2", {
    "plant/pumps/1.parquet": hour(1, 1000),
    "plant/valves/1.parquet": "SELECT TIMESTAMPTZ '2026-01-01 00:30:30+00' AS time, 'open' AS value",
  });
});
afterAll(() => hub.remove());

describe("answers", () => {
  test("a table spans all spokes, in Arc's reply form", async () => {
    const reply = await hub.query(
      "SELECT _spoke, _artifact, count(*) n, min(time) t FROM plant.pumps GROUP BY ALL ORDER BY ALL",
    );
    expect(reply).toMatchObject({
      success: true,
      complete: true,
      columns: ["_spoke", "_artifact", "n", "t"],
      row_count: 3,
    });
    expect(reply.data).toEqual([
      ["ship-1", "ship-1/plant/pumps/1.parquet", 60, "2026-01-01T00:00:00Z"],
      ["ship-1", "ship-1/plant/pumps/2.parquet", 60, "2026-01-02T00:00:00Z"],
      ["ship-2", "ship-2/plant/pumps/1.parquet", 60, "2026-01-01T00:00:00Z"],
    ]);
    expect(Object.keys(reply)).toEqual(expect.arrayContaining(["execution_time_ms", "timestamp"]));
  });

  test.each([
    ["FROM plant.valves v ASOF JOIN plant.pumps p USING (_spoke, time) SELECT p.value", [[1030]]],
    ["WITH a AS (FROM PLANT.Pumps), b AS (SELECT max(value) FROM a) FROM b; -- done", [[1059]]],
    ["WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT sum(n) FROM r", [[6]]],
    ["SELECT value FROM plant.pumps QUALIFY row_number() OVER (ORDER BY value DESC) = 2", [[1058]]],
    ["PIVOT (SELECT _spoke FROM plant.pumps) ON _spoke IN ('ship-1', 'ship-2') USING count(*)", [[120, 60]]],
    [
      "UNPIVOT (SELECT 1 a, 2 b) ON a, b",
      [
        ["a", 1],
        ["b", 2],
      ],
    ],
    [
      "SELECT DISTINCT ON (_spoke) value FROM plant.pumps ORDER BY _spoke, value DESC NULLS LAST LIMIT 1 OFFSET 1",
      [[1059]],
    ],
    ["SELECT count(*) FROM (FROM plant.pumps USING SAMPLE 5 ROWS), unnest([1, 2]), (VALUES (1))", [[10]]],
    [
      "SELECT [x + 1 FOR x IN [1]], {a: (1, 'b')}, MAP {1: 0.1::FLOAT}, 'nan'::DOUBLE",
      [[[2], { a: [1, "b"] }, { 1: 0.1 }, "NaN"]],
    ],
    ["SELECT column_name FROM (DESCRIBE plant.valves)", [["time"], ["value"], ["_spoke"], ["_artifact"]]],
    ["SELECT count FROM (SUMMARIZE plant.valves) LIMIT 1", [[1]]],
    ['SELECT count(*), count(value), count(value__varchar) FROM "ship-2".plant', [[61, 60, 1]]],
    ['SELECT count(*) FROM "ship-1".plant', [[120]]],
  ])("%s", async (sql, rows) => {
    expect(await hub.rows(sql)).toEqual(rows);
  });

  test("SHOW TABLES lists tables with their sizes", async () => {
    expect(await hub.rows("SHOW TABLES")).toContainEqual([
      "plant",
      "pumps",
      2,
      3,
      180,
      "2026-01-01T00:00:00Z",
      "2026-01-02T00:59:00Z",
    ]);
  });

  test("x-arc-database names the database", async () => {
    const options = { headers: { "x-arc-database": "plant" } };
    expect(await hub.rows("SELECT count(*) FROM pumps", {}, options)).toEqual([[180]]);
    expect((await hub.request("POST", "/api/v1/query", { sql: "FROM plant.pumps" }, options)).status).toBe(400);
  });

  test("parameters are bound, never pasted", async () => {
    const sql = "SELECT count(*), $text FROM plant.pumps WHERE time >= $from AND _spoke = $spoke AND value > $least";
    const params = { text: "'; DROP", from: "2026-01-02", spoke: "ship-1", least: "149" };
    expect(await hub.rows(sql, { params })).toEqual([[10, "'; DROP"]]);
    const positional = "SELECT count(*) FROM plant.pumps WHERE value > ? AND _spoke = ? AND time >= ?";
    expect(await hub.rows(positional, { params: [149, "ship-1", "2026-01-02"] })).toEqual([[10]]);
    expect(await hub.rows("SELECT ?, ?, ?", { params: [2 ** 40, 0.5, null] })).toEqual([[2 ** 40, 0.5, null]]);
    expect((await hub.query("SELECT $1")).message).toBe("The parameter $1 has no value.");
    expect((await hub.query("SELECT $1", { params: [2 ** 53] })).code).toBe("bad_request");
  });

  test("mistakes are named", async () => {
    expect(await hub.query("FROM pumps")).toMatchObject({
      success: false,
      code: "unknown_table",
      remedy: "Did you mean plant.pumps?",
    });
    expect((await hub.query("SELECT valeu FROM plant.pumps")).error).toContain("valeu");
    expect((await hub.query("SELEC 1")).code).toBe("bad_sql");
  });

  test("names that mean something to DuckDB are only names", async () => {
    await hub.deliver("ship-1", {
      "system/cpu/v=99/a[1]*?.parquet": "SELECT 1 AS v, 7 AS file_index, 'forged' AS _spoke",
      "system/cpu/v=99/a1xy.parquet": "SELECT 2 AS v, 8 AS file_index, 'forged' AS _spoke",
      'temp/it\'s "温度"/a.parquet': "SELECT 3 AS v",
    });
    expect(await hub.rows("SELECT * FROM system.cpu ORDER BY v")).toEqual([
      [1, 7, "forged", "ship-1", "ship-1/system/cpu/v=99/a[1]*?.parquet"],
      [2, 8, "forged", "ship-1", "ship-1/system/cpu/v=99/a1xy.parquet"],
    ]);
    expect(await hub.rows(`SELECT v FROM temp."it's ""温度"""`)).toEqual([[3]]);
  });
});

describe("formats", () => {
  const digits = [
    "9007199254740993",
    "-9223372036854775808",
    "18446744073709551615",
    "00123",
    "0.100000000000000000001",
  ];
  const sql = "SELECT a, b, c, d, e, sum(a) OVER () AS total, at, time, _nanos FROM exact.v5 ORDER BY at";

  beforeAll(async () => {
    await hub.deliver("ship-1", {
      "exact/v5/1.parquet": `SELECT ${digits[0]} a, (${digits[1]})::BIGINT b, ${digits[2]}::UBIGINT c, '00123' d, ${digits[4]} e,
        make_timestamp_ns(1767225600000000001 + range) AS "at", "at"::TIMESTAMPTZ_NS AS time FROM range(2)`,
    });
  });

  test.each(["json", "ndjson", "csv", "table"])("%s has every digit", async (format) => {
    const text = String(await hub.bytes(sql.replace(/\bat\b/g, '"at"'), format));
    for (const value of [...digits, "18014398509481986", "00:00:00.000000001Z", "00:00:00.000000002Z"])
      expect(text).toContain(value);
  });

  test("Arrow and Parquet have every digit", async () => {
    const quoted = sql.replace(/\bat\b/g, '"at"');
    const table = tableFromIPC(await hub.bytes(quoted, "arrow"));
    expect(["a", "b", "c", "d", "total"].map((name) => String(table.getChild(name)?.get(0)))).toEqual([
      ...digits.slice(0, 4),
      "18014398509481986",
    ]);
    expect([...(table.getChild("at")?.data[0]?.values ?? [])]).toEqual([1767225600000000001n, 1767225600000000002n]);
    const file = path.join(hub.dir, "answer.parquet");
    fs.writeFileSync(file, await hub.bytes(`${quoted}; -- all of it`, "parquet"));
    const [row] = (await (await duckdb()).runAndReadAll(`SELECT COLUMNS(*)::VARCHAR FROM '${file}'`)).getRows();
    expect(row).toEqual([
      ...digits,
      "18014398509481986",
      "2026-01-01 00:00:00.000000001",
      "2026-01-01 00:00:00+00",
      "1",
    ]);
  });

  test("the fast readers agree with DuckDB's own text, in JSON and in Arrow", async () => {
    const select = `SELECT ['', chr(65279) || 'é"', repeat('long', range % 7), NULL, 'x' || range][range % 5 + 1] AS text,
      if(range % 3 = 0, NULL, (hash(range) >> (1 + range % 60))::BIGINT * (range % 2 * 2 - 1)) AS n,
      make_timestamptz(n // 200) AS time, n / 7 AS ratio FROM range(5000)`;
    const stamp = `regexp_replace(strftime(time, '%Y-%m-%dT%H:%M:%S.%f'), '[.]?0*$', '') || 'Z'`;
    const expected = await (await duckdb()).runAndReadAll(
      `SELECT to_json([text, n::VARCHAR, ${stamp}]), ratio FROM (${select})`,
    );
    const rows = expected.getRows().map(([texts, ratio]) => [...JSON.parse(String(texts)), ratio]);
    const json = String(await hub.bytes(select, "json")).replace(/,(-?\d+),"/g, ',"$1","');
    expect(JSON.parse(json).data).toEqual(rows);
    const table = tableFromIPC(await hub.bytes(select, "arrow")).toArray();
    const withoutMark = (text: string | null) => text?.replace("\ufeff", "");
    expect(table.map(({ text, n, ratio }) => [withoutMark(text), n?.toString() ?? null, ratio])).toEqual(
      rows.map(([text, n, , ratio]) => [withoutMark(text), n, ratio]),
    );
  });

  test("CSV tells empty from null, and can keep text from becoming a formula", async () => {
    const select = `SELECT '' a, NULL b, 'x,"y"' c, '=1+1' d, -1 e`;
    expect(String(await hub.bytes(select, "csv"))).toBe('a,b,c,d,e\n"",,"x,""y""",=1+1,-1\n');
    expect(String(await hub.bytes(select, "csv", { spreadsheet: true }))).toContain(",'=1+1,-1\n");
  });

  test("a long answer streams whole, and compressed on request", async () => {
    const body = { sql: "SELECT range, 'row ' || range FROM range(200000)" };
    const response = await hub.request("POST", "/api/v1/query", body, { headers: { "accept-encoding": "br, gzip" } });
    expect(response.headers.get("content-encoding")).toBe("gzip");
    const reply = JSON.parse(String(zlib.gunzipSync(await response.arrayBuffer())));
    expect([reply.row_count, reply.data.length, reply.data.at(-1)]).toEqual([200000, 200000, [199999, "row 199999"]]);
    expect(tableFromIPC(await hub.bytes(body.sql, "arrow")).numRows).toBe(200000);
    expect(tableFromIPC(await hub.bytes(`${body.sql} WHERE false`, "arrow")).numCols).toBe(2);
  });

  test("a failure after the first rows is never taken for the end", async () => {
    const failing = "SELECT CASE WHEN range < 2000000 THEN range ELSE error('too far') END FROM range(2100000)";
    expect(await hub.query(failing)).toMatchObject({ success: false, error: expect.stringContaining("too far") });
    const csv = await hub.request("POST", "/api/v1/query", { sql: failing, format: "csv" });
    expect(csv.status).toBe(200);
    await expect(csv.text()).rejects.toThrow("too far");
  });
});

describe("schemas", () => {
  test("types widen without loss, and a clash is kept and named", async () => {
    const values = ["2::BIGINT AS v", "2.1::DOUBLE AS V, 'x' AS late", "'ERR' AS v", "NULL::VARCHAR AS v"];
    for (const [at, value] of values.entries())
      await hub.deliver("ship-1", { [`mixed/v4/${at}.parquet`]: `SELECT ${value}` });
    const reply = await hub.query("SELECT v, late, v__varchar FROM mixed.v4 ORDER BY _artifact");
    expect(reply.data).toEqual([
      [2, null, null],
      [2.1, "x", null],
      [null, null, "ERR"],
      [null, null, null],
    ]);
    expect(reply.completeness.notices.at(-1)).toMatch(/clashes.*VARCHAR in ship-1\/mixed\/v4\/2.parquet\.$/);
  });

  test("a change log is also offered as its current state, for each spoke apart", async () => {
    const log = (rows: string) => `FROM (VALUES ${rows}) t(_op, _position, _seq, _key, v)`;
    await hub.deliver("ship-1", {
      "db/items/2.parquet": log("('update', 5, 0, 'a', 2), ('update', 5, 1, 'a', 3), ('delete', 6, 0, 'b', NULL)"),
      "db/items/1.parquet": log(
        "('insert', 1, 0, 'old', 0), ('truncate', 2, 0, NULL, NULL), ('snapshot', 2, 1, 'a', 1), ('snapshot', 2, 2, 'b', 1)",
      ),
    });
    await hub.deliver("ship-2", { "db/items/1.parquet": log("('insert', 1, 0, 'a', 9)") });
    expect(await hub.rows("SELECT * EXCLUDE (_artifact) FROM db.items_current ORDER BY v")).toEqual([
      [3, "ship-1"],
      [9, "ship-2"],
    ]);
    expect(await hub.rows("FROM db.items_current WHERE v = 2")).toEqual([]);
  });

  test("decimals of different scales stay numbers while their values fit", async () => {
    await hub.deliver("ship-1", {
      "mixed/scales/1.parquet": "SELECT 12345678901234567890.5::DECIMAL(38,1) AS v",
      "mixed/scales/2.parquet": "SELECT (-0.125)::DECIMAL(38,3) AS v",
      "mixed/scales/3.parquet": "SELECT 1::BIGINT AS v",
    });
    expect(await hub.rows("SELECT sum(v)::VARCHAR FROM mixed.scales")).toEqual([["12345678901234567891.375"]]);
  });

  test("a long integer that meets a double is not rounded", async () => {
    await hub.deliver("ship-1", {
      "mixed/long/1.parquet": "SELECT 9007199254740993 AS v, -1::BIGINT AS w",
      "mixed/long/2.parquet": "SELECT 0.5::DOUBLE AS v, 18446744073709551615::UBIGINT AS w",
    });
    expect(String(await hub.bytes("SELECT v, v__double, w FROM mixed.long ORDER BY w", "csv"))).toBe(
      "v,v__double,w\n9007199254740993,,-1\n,0.5,18446744073709551615\n",
    );
  });
});

describe("damage", () => {
  test("a file that arrives truncated is named, and the others answer", async () => {
    const whole = await parquet(hour(1, 0));
    await hub.deliver("ship-1", { "v9/sent/good.parquet": whole, "v9/sent/cut.parquet": whole.subarray(0, -20) });
    const reply = await hub.query("SELECT count(*) FROM v9.sent");
    expect(reply).toMatchObject({ data: [[60]], complete: false, completeness: { unreadable: 1 } });
    expect(reply.completeness.notices[0]).toContain("ship-1/v9/sent/cut.parquet");
    const strict = await hub.query("SELECT count(*) FROM v9.sent", { require_complete: true });
    expect(strict).toMatchObject({ code: "incomplete", message: expect.stringContaining("cut.parquet") });
  });

  test.each([
    ["truncated", (bytes: Buffer) => bytes.subarray(0, 100)],
    ["overwritten", (bytes: Buffer) => Buffer.from(bytes).fill(0xff, 4, 300)],
  ])("a file %s on the hub fails the query by name, and counts again once it is whole", async (table, damage) => {
    const whole = await parquet(hour(1, 0));
    await hub.deliver("ship-1", { [`v9/${table}/a.parquet`]: whole, [`v9/${table}/b.parquet`]: whole });
    const sql = `SELECT count(*), max(time) > min(time), max(value % 7) FROM v9.${table} WHERE hash(time) != 0`;
    expect(await hub.rows(sql)).toEqual([[120, true, 6]]);
    const file = path.join(hub.dir, `data/ship-1/v9/${table}/b.parquet`);
    fs.writeFileSync(file, damage(whole));
    expect(await hub.query(sql)).toMatchObject({
      code: "unreadable_file",
      message: expect.stringContaining(`${table}/b.parquet`),
    });
    expect(await hub.query(sql)).toMatchObject({ data: [[60, true, 6]], complete: false });
    fs.writeFileSync(file, whole);
    await hub.call("POST", "verify");
    expect(await hub.query(sql)).toMatchObject({ data: [[120, true, 6]], complete: true });
  });
});

describe("pruning", () => {
  // The file that a query should not need is taken away, so opening it would fail the query.
  beforeAll(async () => {
    await hub.deliver("ship-1", { "pruned/t/1.parquet": hour(1, 0) });
    await hub.deliver("ship-2", { "pruned/t/2.parquet": hour(2, 0) });
    await hub.rows("FROM pruned.t");
    fs.rmSync(path.join(hub.dir, "data/ship-2/pruned/t/2.parquet"));
  });

  test.each([
    "FROM pruned.t WHERE _spoke = 'ship-1'",
    "FROM pruned.t WHERE _spoke IN ('ship-1', 'ship-9') AND value >= 0",
    "FROM pruned.t WHERE time < '2026-01-01 12:00'",
    "FROM pruned.t WHERE TIMESTAMP '2026-01-02' - INTERVAL 1 HOUR > time",
    "FROM pruned.t x JOIN range(60) ON value = range WHERE x.time BETWEEN DATE '2026-01-01' AND '2026-01-01T02:00:00Z'",
  ])("%s opens only what it needs", async (from) => {
    expect(await hub.query(`SELECT count(*) ${from}`)).toMatchObject({ data: [[60]], complete: true });
  });

  test.each([
    ["FROM plant.pumps WHERE _spoke = 'ship-2' OR time >= '2026-01-02'", 120],
    ["FROM plant.pumps WHERE NOT time < '2026-01-02'", 60],
    ["FROM plant.pumps WHERE time <= '2026-01-01T20:00:00-04:00'", 121],
    ["FROM plant.pumps WHERE _spoke = 'SHIP-2' COLLATE NOCASE", 60],
    ["FROM plant.pumps t(value, time) WHERE time > 1000", 59],
    ["FROM plant.pumps a, plant.pumps b WHERE a._spoke = 'ship-2' AND b.time >= '2026-01-02'", 3600],
    [
      "FROM (SELECT TIMESTAMPTZ '2026-02-01' AS time) n ASOF JOIN plant.pumps p USING (time) WHERE p.time < '2026-01-01 12:00'",
      0,
    ],
    ["FROM (SELECT time + INTERVAL 1 YEAR AS time FROM plant.pumps) WHERE time > '2027-01-01 12:00'", 60],
  ])("%s loses no row to it", async (from, count) => {
    expect(await hub.rows(`SELECT count(*) ${from}`)).toEqual([[count]]);
  });
});

describe("limits", () => {
  beforeEach(useRealChildren);
  const endless = "SELECT max(hash(range)) FROM range(1000000000000)";

  test("a query ends when its client leaves, and frees its turn", async () => {
    const small = await SqlHub.create({ HUBWARD_QUERY_CONCURRENCY: "1", HUBWARD_QUERY_MEMORY: "64MB" });
    const client = new AbortController();
    await small.rows("SELECT 1");
    const first = small.query(endless, {}, { signal: client.signal });
    const second = small.rows("SELECT 2");
    setTimeout(() => client.abort(), 100);
    expect([(await first).code, await second]).toEqual(["cancelled", [[2]]]);
    const unread = await small.request("POST", "/api/v1/query", { sql: "FROM range(1000000000000)" });
    await unread.body?.cancel();
    expect((await small.query("SELECT list(range) FROM range(100000000)")).code).toBe("out_of_memory");
    expect(await small.rows("SELECT 3")).toEqual([[3]]);
    await small.remove();
  });

  test("a sort that outgrows memory spills to disk, as far as query.spill", async () => {
    const sql = "SELECT count(n) FROM (SELECT lag(range) OVER (ORDER BY hash(range)) n FROM range(3000001))";
    const outcomes = [];
    for (const spill of ["1GB", "1MB"]) {
      const small = await SqlHub.create({ HUBWARD_QUERY_MEMORY: "64MB", HUBWARD_QUERY_SPILL: spill });
      const { data, code } = await small.query(sql);
      outcomes.push(data ?? code);
      await small.remove();
    }
    expect(outcomes).toEqual([[[3000000]], "out_of_memory"]);
  });

  test("an engine that dies of an unknown instruction names the processor, and is replaced", async () => {
    const others = childrenOf(process.pid);
    const own = await SqlHub.create();
    await own.rows("SELECT 1");
    const killer = setInterval(() => {
      for (const pid of childrenOf(process.pid)) if (!others.includes(pid)) process.kill(pid, "SIGILL");
    }, 300);
    const answer = await own.query(endless).finally(() => clearInterval(killer));
    expect(answer).toMatchObject({ code: "engine_crashed", remedy: expect.stringContaining("AVX2") });
    expect(await own.rows("SELECT 2")).toEqual([[2]]);
    await own.remove();
  });

  test("a query is stopped at its time limit", async () => {
    const hasty = await SqlHub.create({ HUBWARD_QUERY_TIMEOUT: "300ms" });
    expect((await hasty.query(endless)).code).toBe("query_timeout");
    await hasty.remove();
  });
});
