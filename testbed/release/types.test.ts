import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { parquet } from "../harness/sql.js";
import { renamed } from "../tables/fixture.js";
import { builds } from "./build.js";
import { RealHub } from "./nodes.js";

const sentinel = "9223372036854775807";

test("columns that 0.1.0 turned to text stay so until they are pinned, and tables that it broke answer again", async () => {
  const hub = await RealHub.start(testSite(), builds.released);
  const spoke = await hub.addSpoke(builds.released, "a");
  spoke.token = await spoke.addToken("plant", "admin");
  await spoke.serve();
  let serial = 0;
  async function deliver(files: Record<string, string | Buffer>) {
    for (const [table, source] of Object.entries(files))
      spoke.put(`data/t/${table}/${++serial}.parquet`, typeof source === "string" ? await parquet(source) : source);
    await spoke.call("POST", "/api/v1/spoke-sync/run");
  }
  const readings = "SELECT unnest([9.5, 10.5, 100.25])::DOUBLE AS v";
  const odd = `SELECT ${sentinel} AS v`;
  await deliver({ merged: readings, late: "SELECT 'ERR' AS v", wide: "SELECT 1::INTEGER AS v, [1] AS l" });
  await deliver({ merged: odd, late: readings, wide: "SELECT 'x' AS v" });
  await hub.call("POST", "/api/v1/compact", {});
  await deliver({ loose: readings, named: readings, nul: readings, far: "SELECT TIMESTAMP '9999-12-31' AS t" });
  await deliver({
    loose: odd,
    wide: "SELECT 0.5::DOUBLE AS v",
    named: renamed(await parquet("SELECT {b: 1, qq: 2} AS s"), "qq", ""),
    nul: renamed(await parquet("SELECT 1 AS qq"), "qq", "a\0"),
    far: "SELECT TIMESTAMP_NS '2026-01-01 00:00:00.000000001' AS t",
  });
  const unchanged = () =>
    Promise.all(["merged", "loose", "late", "wide"].map((table) => hub.rows(`FROM t.${table} ORDER BY ALL`)));
  const before = await unchanged();
  expect(await hub.rows("SELECT max(v) FROM t.merged WHERE length(v) < 9")).toEqual([["9.5"]]);
  for (const table of ["named", "nul", "far"]) await expect(hub.rows(`FROM t.${table}`)).rejects.toThrow();

  await hub.upgrade();
  expect(await unchanged()).toEqual(before);
  for (const table of ["named", "nul"]) {
    const reply = await hub.call("POST", "/api/v1/query", { sql: `SELECT max(v) FROM t.${table}` });
    expect(reply).toMatchObject({ data: [[100.25]], completeness: { unreadable: 1 } });
  }
  expect(await hub.rows("SELECT max(year(t)), max(year(t__timestamp)) FROM t.far")).toEqual([[2026, 9999]]);
  await deliver({ late: "SELECT range AS v FROM range(50)" });
  expect(await hub.rows("SELECT DISTINCT typeof(v) FROM t.late")).toEqual([["VARCHAR"]]);

  expect(await hub.run("columns", "set", "t.merged", "v", "double", "--dry-run")).toMatchObject({
    values: 4,
    misfits: 1,
    examples: [sentinel],
  });
  for (const table of ["merged", "loose"])
    await hub.call("POST", "/api/v1/columns", { table: `t.${table}`, column: "v", type: "double" });
  for (const _ of ["as 0.1.0 left them", "written again"]) {
    expect(await hub.rows("SELECT max(v), max(v__varchar) FROM t.merged")).toEqual([[100.25, sentinel]]);
    expect(await hub.rows("SELECT max(v), max(v__bigint)::TEXT FROM t.loose")).toEqual([[100.25, sentinel]]);
    expect(await hub.rows("FROM t.wide ORDER BY ALL")).toEqual(before[3]);
    expect(await hub.call("POST", "/api/v1/compact", {})).toMatchObject({ problems: [] });
  }
});
