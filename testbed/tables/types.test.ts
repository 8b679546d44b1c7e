import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parquet, SqlHub } from "../harness/sql.js";
import { icebergRows, renamed } from "./fixture.js";

let hub: SqlHub;
beforeAll(async () => {
  hub = await SqlHub.create();
});
afterAll(() => hub.remove());

let serial = 0;
/** Delivers one file, and returns its `_artifact`. */
async function put(spoke: string, table: string, source: string | Buffer) {
  const path = `t/${table}/${++serial}.parquet`;
  await hub.deliver(spoke, { [path]: source });
  return `${spoke}/${path}`;
}
const values = (type: string, ...all: unknown[]) => `SELECT unnest([${all.map((one) => `'${one}'`)}])::${type} AS v`;
const types = async (table: string) =>
  Object.fromEntries((await hub.rows(`DESCRIBE t.${table}`)).slice(0, -2).map(([name, type]) => [name, type]));
const csv = async (sql: string) =>
  String(await hub.bytes(sql, "csv"))
    .split("\n")
    .slice(1, -1);
const notices = async (sql: string) => (await hub.query(sql)).completeness.notices.join("\n");
const compact = async (table: string) =>
  expect(await hub.call("POST", "compact", { table: `t.${table}` })).toMatchObject({ problems: [] });
const retract = (target: string, undo = false) => hub.call("POST", "retract", { target, undo });
const pin = (table: string, type: string, dry_run = false) =>
  hub.call("POST", "columns", { table: `t.${table}`, column: "v", type, dry_run });

describe("a value that does not fit", () => {
  test.each([
    ["BIGINT", "9223372036854775807", "v__bigint"],
    ["DECIMAL(38,20)", "0.12345678901234567891", "v__decimal"],
  ])("goes beside the column exactly, with its notice, also after compaction: %s", async (type, odd, beside) => {
    await put("a", beside, values("DOUBLE", 9.5, 10.5, 100.25));
    const artifact = await put("b", beside, values(type, 7, odd));
    await put("b", beside, values("DOUBLE", 1.5));
    for (const _ of ["originals", "merged"]) {
      expect(await hub.rows(`SELECT max(v) FROM t.${beside} WHERE _spoke = 'a'`)).toEqual([[100.25]]);
      expect(await csv(`SELECT v, ${beside} FROM t.${beside} WHERE _spoke = 'b' ORDER BY v`)).toEqual([
        "1.5,",
        "7,",
        `,${odd}`,
      ]);
      expect(await notices(`FROM t.${beside}`)).toContain(`are in ${beside}. They are ${type} in ${artifact}.`);
      await compact(beside);
    }
    await retract(artifact);
    expect(await types(beside)).toEqual({ v: "DOUBLE" });
    expect(await notices(`FROM t.${beside}`)).not.toContain("fit");
    await compact(beside);
    await retract(artifact, true);
    expect(await csv(`SELECT max(${beside}) FROM t.${beside}`)).toEqual([odd]);
  });

  test("nanoseconds and the year 9999 share a table, in either order", async () => {
    const files = [
      values("TIMESTAMP", "9999-12-31", "2020-01-01"),
      values("TIMESTAMP_NS", "2021-01-01", "2022-01-01 00:00:00.000000001"),
    ];
    for (const [table, order] of Object.entries({ micros: files, nanos: files.toReversed() })) {
      for (const file of order) await put("a", table, file);
      const sql = `SELECT coalesce(v::TEXT, v__timestamp::TEXT), v IS NULL FROM t.${table} ORDER BY 1`;
      const expected = [
        ["2020-01-01 00:00:00", false],
        ["2021-01-01 00:00:00", false],
        ["2022-01-01 00:00:00.000000001", table === "micros"],
        ["9999-12-31 00:00:00", table === "nanos"],
      ];
      expect(await hub.rows(sql)).toEqual(expected);
      await compact(table);
      expect(await hub.rows(sql)).toEqual(expected);
    }
  });

  test("does not take the place of the file's own column of that name", async () => {
    await put("a", "own", "SELECT 1.5::DOUBLE AS v");
    await put("a", "own", "SELECT 'x' AS v, 'y' AS v__varchar");
    await compact("own");
    expect(await csv("SELECT v, v__varchar, v__varchar_2 FROM t.own ORDER BY v")).toEqual(["1.5,,", ",y,x"]);
  });
});

describe("a text column", () => {
  test("becomes numeric once most of its values came as numbers, and its text is not parsed", async () => {
    await put("a", "vote", "SELECT ['ERR', '12'][range + 1] AS v FROM range(500)");
    await put("a", "vote", values("BIGINT", 1, 2));
    await compact("vote");
    expect(await types("vote")).toEqual({ v: "VARCHAR" });
    const third = await put("b", "vote", values("DOUBLE", 2.5));
    expect(await types("vote")).toEqual({ v: "DOUBLE", v__varchar: "VARCHAR" });
    const totals = "SELECT sum(v), min(v__varchar), count(v__varchar) FROM t.vote";
    expect(await hub.rows(totals)).toEqual([[5.5, "12", 2]]);
    await compact("vote");
    expect(await icebergRows(hub.node, "t/vote", totals.replace("t.vote", "rows"))).toEqual([[5.5, "12", "2"]]);
    await retract(third);
    expect(await csv("SELECT v FROM t.vote WHERE v IS NOT NULL ORDER BY v")).toEqual(["1", "12", "2", "ERR"]);
    await retract(third, true);
    await put("b", "vote", "SELECT 'more' AS v FROM range(200)");
    expect(await types("vote")).toMatchObject({ v: "DOUBLE" });
  });

  test.each([
    [100, "BIGINT"],
    [101, "VARCHAR"],
  ])("with %i text values among many numbers is %s", async (count, type) => {
    await put("a", `texts${count}`, `SELECT 'x' AS v FROM range(${count})`);
    await put("a", `texts${count}`, "SELECT range AS v FROM range(1000)");
    expect(await types(`texts${count}`)).toMatchObject({ v: type });
  });
});

test("retraction narrows a column again, though other spokes' files were merged while it was wide", async () => {
  await put("a", "narrow", values("BIGINT", 1, 2));
  const wide = await put("b", "narrow", values("DOUBLE", 0.5));
  await compact("narrow");
  await retract(wide);
  await put("a", "narrow", values("BIGINT", "9007199254740993"));
  expect(await types("narrow")).toEqual({ v: "BIGINT" });
  await compact("narrow");
  expect(await icebergRows(hub.node, "t/narrow", "SELECT sum(v) FROM rows")).toEqual([["9007199254740996"]]);
});

test("a pinned type parses text that fits exactly, counts the misfits first, and can be undone", async () => {
  const texts = ["9.50", "1e2", " -3 ", "0x10", "9223372036854775807", "0.12345678901234567891", "ERR"];
  await put("a", "pin", values("VARCHAR", ...texts));
  await put("a", "pin", values("BIGINT", 4));
  expect(await pin("pin", "double", true)).toMatchObject({ was: "VARCHAR", type: "DOUBLE", values: 8, misfits: 4 });
  expect(await types("pin")).toEqual({ v: "VARCHAR" });
  await pin("pin", "double");
  await compact("pin");
  expect(await hub.rows("SELECT sum(v), count(v__varchar) FROM t.pin")).toEqual([[110.5, 4]]);
  await pin("pin", "integer");
  await put("b", "pin", values("DOUBLE", 5, 5.5));
  expect(await hub.rows("SELECT sum(v), sum(v__double) FROM t.pin")).toEqual([[Number(2n ** 63n + 105n), 5.5]]);
  expect(await pin("pin", "auto")).toMatchObject({ type: "VARCHAR", pinned: false });
  expect((await hub.rows("SELECT v FROM t.pin")).flat().sort()).toEqual([...texts, "4", "5.0", "5.5"].sort());
  expect(await pin("pin", "int; DROP")).toMatchObject({ code: "unknown_type" });
});

test("text is pinned to a time only where no digit is lost", async () => {
  await put("a", "when", values("VARCHAR", "2026-01-01T02:00:00+02:00", "2026-01-02 00:00:00.0000001", "soon"));
  expect(await pin("when", "timestamp")).toMatchObject({ misfits: 2 });
  expect(await hub.rows("SELECT epoch(max(v)) FROM t.when")).toEqual([[Date.UTC(2026, 0) / 1000]]);
});

test("files whose columns and types all differ give their own values, before and after compaction", async () => {
  const kinds = [(n) => `${n}::BIGINT`, (n) => `${n}.5::DOUBLE`, (n) => `'x${n}'`, (n) => `[${n}]`, undefined];
  const kindOf = (n: number, column: number) => Math.floor((n * 7) / 5 ** column) % 5;
  await put("a", "sparse", "SELECT -1 AS n, 0.5::DOUBLE AS c0, 0.5::DOUBLE AS c1, 0.5::DOUBLE AS c2");
  const expected: unknown[][] = [];
  for (let n = 0; n < 60; n++) {
    const fields = [0, 1, 2].flatMap((at) => kinds[kindOf(n, at)]?.(n).concat(` AS c${at}`) ?? []);
    await put("a", "sparse", `SELECT ${[...fields, `${n} AS n`, "'mine' AS file_index"]}`);
    expected.push([0, 1, 2].map((at) => [`${n}.0`, `${n}.5`, `x${n}`, `[${n}]`, null][kindOf(n, at)]));
  }
  const cells = [0, 1, 2].map((at) => `coalesce(c${at}::TEXT, c${at}__varchar, c${at}__list::TEXT)`);
  for (const _ of ["originals", "merged"]) {
    expect(await hub.rows(`SELECT ${cells} FROM t.sparse WHERE n >= 0 ORDER BY n`)).toEqual(expected);
    await compact("sparse");
  }
});

test("a wide table answers the same, however a query reaches its columns", async () => {
  await put("a", "reach", "SELECT 1 AS k, 1.5::DOUBLE AS v, {m: 4} AS s");
  await put("a", "reach", "SELECT 2 AS k, 7::BIGINT AS v");
  await put("a", "reach", "SELECT 3 AS k, 9223372036854775807 AS v");
  await put("b", "reach", `SELECT ${Array.from({ length: 300 }, (_, at) => `${at} AS c${at}`)}`);
  const answers = {
    "SELECT count(*) FROM t.reach": 4,
    "SELECT sum(V) + max(s.m) + max(reach.c299) FROM t.reach": 311.5,
    "SELECT max(v__bigint)::TEXT FROM t.reach": "9223372036854775807",
    "SELECT count(*) FROM t.reach a JOIN t.reach b USING (c7)": 1,
    "SELECT count(*) FROM t.reach a NATURAL JOIN t.reach b": 0,
    "SELECT max(len(json_keys(to_json(reach)))) FROM t.reach": 306,
    "SELECT max(len(json_keys(x.to_json()))) FROM t.reach x": 306,
    "SELECT max(#1) FROM t.reach": 3,
    "SELECT max(first) FROM t.reach x(first)": 3,
    "SELECT max(COLUMNS('c29[8]')) FROM t.reach": 298,
  };
  for (const _ of ["originals", "merged"]) {
    for (const [sql, answer] of Object.entries(answers)) expect(await hub.rows(sql), sql).toEqual([[answer]]);
    await compact("reach");
  }
});

test("a table of 2,000 columns compacts", async () => {
  const wide = await parquet(`SELECT ${Array.from({ length: 2000 }, (_, at) => `${at}::DOUBLE AS c${at}`)}`);
  for (const _ of [1, 2]) await put("a", "wide", wide);
  expect(await hub.call("POST", "compact", { table: "t.wide" })).toMatchObject({ problems: [], files_after: 1 });
  expect(await hub.rows("SELECT sum(c1999) FROM t.wide")).toEqual([[3998]]);
});

test.each([
  ["unnamed", async () => renamed(await parquet("SELECT {b: 1, qq: 2} AS s"), "qq", ""), "has no name"],
  ["nul", async () => renamed(await parquet("SELECT 1 AS qq"), "qq", "a\0b"), "NUL"],
  ["long", () => parquet(`SELECT 1 AS ${"x".repeat(1025)}`), "limit is 1024"],
  ["deep", () => parquet(`SELECT NULL::INTEGER${"[]".repeat(17)} AS l`), "nested more than 16"],
  ["far", () => parquet("SELECT make_timestamptz(-9000000000000000000) AS time"), "years from 1970"],
])("a file past a limit is kept, left out of its table, and named: %s", async (table, make, why) => {
  await put("a", table, "SELECT 1 AS v");
  const artifact = await put("b", table, await make());
  const reply = await hub.query(`SELECT * EXCLUDE (_spoke, _artifact) FROM t.${table}`);
  expect(reply).toMatchObject({ data: [[1]], complete: false, completeness: { unreadable: 1 } });
  expect(reply.completeness.notices.join()).toMatch(new RegExp(`${artifact}.*${why}`));
  await compact(table);
  await retract(artifact);
  expect(await hub.query(`FROM t.${table}`)).toMatchObject({ complete: true });
});
