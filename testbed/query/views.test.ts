import fs from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { built } from "../../src/platform/package.js";
import { readings } from "../completeness/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { startHub, startSpoke, type TestHub } from "../harness/nodes.js";
import { Site } from "../harness/site.js";
import { askHub } from "../harness/sql.js";

const settings = {
  links: [{ name: "satellite", lowest_priority: "normal" }],
  priorities: [{ path: "**/held-*", priority: "low" }],
};
const hourly = (more = "") =>
  `SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, _spoke AS ship, sum(value)::BIGINT AS total FROM plant.pumps ${more} GROUP BY ALL`;
const site = new Site();
const tokens = {};
let hub: TestHub;

// Each ship has sent ten minutes from 05:00. The tug holds back ten from 08:20.
beforeAll(async () => {
  hub = await startHub(site);
  for (const [id, rows] of [
    ["ferry", 60],
    ["tug", 30],
  ]) {
    const spoke = await startSpoke(site, hub, id, { settings });
    spoke.put("plant/pumps/sent.parquet", await readings("2025-12-24 05:00", rows));
    spoke.put("private/crew/all.parquet", await readings("2025-12-24 05:00", 1));
    if (id === "tug") spoke.put("plant/pumps/held-1.parquet", await readings("2025-12-24 08:20", 60));
    await spoke.sync();
  }
  await hub.call("PATCH", "/api/v1/sync-spokes/ferry", { labels: { owner: "north" } });
  const scopes = {
    north: { labels: { owner: "north" } },
    south: { labels: { owner: "south" } },
    plant: { databases: ["plant"] },
  };
  for (const [name, scope] of Object.entries(scopes))
    tokens[name] = (await hub.call("POST", "/api/v1/tokens", { name, level: "read", ...scope })).token;
});
afterAll(() => site.close());

async function askAs(name, sql, more = {}) {
  const headers = { authorization: `Bearer ${tokens[name]}` };
  return (
    await fetch(`${hub.url}/api/v1/query`, { method: "POST", headers, body: JSON.stringify({ sql, ...more }) })
  ).json();
}
const save = (name, sql, replace = false) => hub.call("POST", "/api/v1/views", { name, sql, replace });

async function rollUp(table, query, source = "plant.pumps", every = "1h") {
  const name = table.replace(".", "_");
  fs.writeFileSync(
    `${hub.dir}/pipelines/${name}.yaml`,
    JSON.stringify({ steps: [{ rollup: { source, table, every, query } }] }),
  );
  expect(await hub.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true })).toMatchObject({
    status: "succeeded",
  });
}

test("a view has its table's gaps, but for those that the reader's conditions rule out", async () => {
  await commandJson(hub.dir, ["views", "add", "plant.by_hour", `${hourly()};`]);
  await save("busy", "SELECT time AS hour, ship, total FROM plant.by_hour WHERE total > 0 ORDER BY hour");
  await save("latest", "FROM plant.pumps QUALIFY row_number() OVER (PARTITION BY _spoke ORDER BY time DESC) = 1");
  await save("shares", "SELECT ship, total / sum(total) OVER () AS share FROM busy");
  await save("totals", "SELECT _spoke AS ship, sum(value) FROM plant.pumps GROUP BY ROLLUP (_spoke)");
  await save("first", "FROM plant.pumps ORDER BY time LIMIT 5");
  await save("days", "SELECT date_trunc('day', time) AS day, count(*) FROM plant.pumps GROUP BY ALL");
  const all = await askHub(hub, "SELECT ship, total FROM busy ORDER BY ship");
  expect(all).toMatchObject({
    data: [
      ["ferry", 1770],
      ["tug", 435],
    ],
    completeness: { tables: ["plant.pumps"], missing: 1 },
  });
  const cases = {
    "busy WHERE ship = 'ferry'": true,
    "busy WHERE hour <= '2025-12-24 07:00'": true,
    "busy WHERE hour <= '2025-12-24 08:00'": false,
    "busy WHERE hour >= '2025-12-24 09:00'": true,
    "busy a, busy b WHERE a.ship = 'ferry'": false,
    "days WHERE day = '2025-12-24'": false,
    "days WHERE day < '2025-12-23'": true,
    "latest WHERE _spoke = 'ferry'": true,
    "latest WHERE time < '2025-12-24 07:00'": false,
    "shares WHERE ship = 'ferry'": false,
    "totals WHERE ship = 'ferry'": false,
    "first WHERE _spoke = 'ferry'": false,
  };
  for (const [from, complete] of Object.entries(cases))
    expect(await askHub(hub, `SELECT count(*) FROM ${from}`), from).toMatchObject({ success: true, complete });
  const shadowed = "WITH pumps AS (SELECT 1), by_hour AS (SELECT 2) SELECT total FROM busy WHERE ship = $1";
  expect(await askHub(hub, shadowed, { params: ["ferry"] })).toMatchObject({ data: [[1770]], complete: true });
  const inPlant = await hub.fetch(
    "POST",
    "/api/v1/query",
    { sql: "SELECT count(*) FROM by_hour" },
    { "x-arc-database": "plant" },
  );
  expect((await inPlant.json()).data).toEqual([[2]]);
});

test("a view shows a token only what its scope has, and is hidden if it reads another database", async () => {
  await save("plant.crew", "FROM private.crew");
  await save("plant.ships", "SELECT DISTINCT _spoke FROM plant.pumps");
  expect(await askAs("north", "FROM plant.ships")).toMatchObject({ data: [["ferry"]], complete: true });
  expect(await askAs("south", "FROM plant.ships")).toMatchObject({ data: [] });
  const refused = await askAs("plant", "FROM plant.crew");
  expect(refused.code).toBe("out_of_scope");
  expect(refused.message).not.toContain("private");
  const names = (await askAs("plant", "SHOW TABLES")).data.map(([, name]) => name);
  expect(names).toContain("ships");
  expect(names).not.toContain("crew");
});

test("a view that is wrong, reads itself or takes a table's name is refused, and one in use is not removed", async () => {
  await save("inner", "FROM plant.pumps");
  await save("outer_one", 'FROM "inner"');
  const refusals = [
    ["x", "SELECT nothing FROM plant.pumps", "bad_sql"],
    ["x", "FROM plant.nothing", "unknown_table"],
    ["x", "FROM read_csv('hubward.yaml')", "sql_not_allowed"],
    ["x", "SELECT $1", "bad_sql"],
    ["a.b.c", "SELECT 1", "bad_request"],
    ["hubward.x", "SELECT 1", "bad_view"],
    ["PLANT.pumps", "SELECT 1", "bad_view"],
    ["inner", "FROM outer_one", "bad_view"],
  ];
  for (const [name, sql, code] of refusals) await expect(save(name, sql, true), sql).rejects.toMatchObject({ code });
  await expect(save("inner", "SELECT 1")).rejects.toMatchObject({ code: "view_exists" });
  expect((await command(hub.dir, ["views", "remove", "inner"])).stderr).toContain("is read by main.outer_one");
  await commandJson(hub.dir, ["views", "remove", "outer_one"]);
  expect((await askHub(hub, "FROM outer_one")).code).toBe("unknown_table");
});

test("a token gets its own spokes' rows and gaps of a rollup that keeps spokes apart, also down a chain", async () => {
  await rollUp("plant.hourly", hourly());
  const daily =
    "SELECT time_bucket(INTERVAL 1 DAY, time) AS time, ship, sum(total)::BIGINT AS total FROM plant.hourly GROUP BY ALL";
  await rollUp("plant.daily", daily, "plant.hourly", "1d");
  await hub.call("POST", "/api/v1/compact", {});
  for (const table of ["plant.hourly", "plant.daily"]) {
    const sql = `SELECT _spoke, ship, total FROM ${table}`;
    expect(await askAs("north", sql)).toMatchObject({ data: [["hub", "ferry", 1770]], complete: true });
    expect(await askAs("south", sql)).toMatchObject({ data: [], complete: true });
    expect(await askHub(hub, `${sql} WHERE ship = 'ferry'`)).toMatchObject({ complete: true });
    expect(await askHub(hub, `${sql} WHERE ship = 'tug'`)).toMatchObject({ complete: false });
  }
  const probing = "FROM plant.hourly WHERE CASE WHEN total = 435 THEN error(ship) ELSE true END";
  expect(await askAs("north", probing)).toMatchObject({ row_count: 1 });
  expect((await askAs("north", "SHOW TABLES")).data).toContainEqual(["plant", "hourly", null, null, null, null, null]);

  await hub.call("PATCH", "/api/v1/sync-spokes/tug", { labels: { owner: "south" } });
  onTestFinished(() => hub.call("PATCH", "/api/v1/sync-spokes/tug", { labels: { owner: "none" } }));
  const later = await askAs("south", "SELECT ship, total FROM plant.daily");
  expect(later).toMatchObject({ data: [["tug", 435]], completeness: { gaps: [{ spoke: "tug", kind: "missing" }] } });
});

test("a derived table whose rows mix spokes is refused to a token that has only some", async () => {
  await rollUp("plant.mixed", hourly("WHERE value > (SELECT avg(value) FROM plant.pumps)"));
  await rollUp(
    "plant.fleet",
    "SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, max(_spoke) AS ship FROM plant.pumps GROUP BY ALL",
  );
  for (const table of ["plant.mixed", "plant.fleet"]) {
    expect(await askAs("north", `FROM ${table}`)).toMatchObject({ code: "out_of_scope" });
    expect(await askAs("plant", `FROM ${table}`)).toMatchObject({ success: true });
  }
});

test.each(["--url", "--dir"])("an assistant's tools keep to its token, with %s", async (flag) => {
  const client = new Client({ name: "test", version: "1" });
  const args = [built("src/main.js").pathname, "mcp", flag, flag === "--url" ? hub.url : hub.dir];
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args, env: { HUBWARD_TOKEN: tokens.north } }),
  );
  onTestFinished(() => client.close());
  const text = async (name, given = {}) => (await client.callTool({ name, arguments: given })).content[0].text;
  const call = async (name, given) => JSON.parse(await text(name, given));
  expect((await client.listTools()).tools.map(({ annotations }) => annotations.readOnlyHint)).toEqual(
    Array(4).fill(true),
  );
  expect((await call("list_tables")).rows).toContainEqual(expect.objectContaining({ name: "pumps", rows: 60 }));
  expect((await call("describe_table", { table: "plant.pumps" })).rows[1]).toMatchObject({
    name: "value",
    type: "BIGINT",
  });
  const sum = await call("query", { sql: "SELECT sum(value) AS total FROM plant.pumps" });
  expect(sum).toMatchObject({ complete: true, truncated: false, rows: [{ total: 1770 }] });
  expect(await text("query", { sql: "SELECT 9007199254740993 AS n" })).toContain('{"n":9007199254740993}');
  const long = await call("query", { sql: "FROM range(100000000)", max_rows: 2 });
  expect(long).toMatchObject({ truncated: true, rows: [{ range: 0 }, { range: 1 }] });
  expect(await text("query", { sql: "DROP TABLE plant.pumps" })).toContain("sql_not_allowed");
  expect((await call("fleet_health")).spokes).toMatchObject([{ spoke_id: "ferry", health: expect.any(String) }]);
});
