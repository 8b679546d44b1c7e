import fs from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";

import { SqlHub } from "../harness/sql.js";

let hub: SqlHub;
let token: string;

const artifact = () => path.join(hub.dir, "data/ship-2/crew/pay/1.parquet");
const filled = (sql: string) => sql.replaceAll("FILE", artifact()).replaceAll("DIR", hub.dir);

beforeAll(async () => {
  hub = await SqlHub.create();
  for (const spoke of ["ship-1", "ship-2"]) {
    await hub.call("POST", "sync-spokes", { spoke_id: spoke });
    await hub.deliver(spoke, {
      "plant/pumps/1.parquet": `SELECT '${spoke}' AS who`,
      "crew/pay/1.parquet": "SELECT 'private' AS who",
    });
  }
  ({ token } = await hub.call("POST", "tokens", {
    name: "analyst",
    level: "read",
    databases: ["plant"],
    spokes: ["ship-1"],
  }));
});
afterAll(() => hub.remove());

test.each([
  "FROM read_parquet('FILE')",
  "FROM system.main.read_parquet('FILE')",
  "FROM read_text('DIR/secrets.yaml')",
  "FROM read_csv('DIR/hubward.yaml')",
  "FROM read_blob('FILE')",
  "FROM glob('DIR/data/**')",
  "FROM parquet_metadata('FILE')",
  "FROM query('FROM crew.pay')",
  "FROM query_table('FILE')",
  "FROM histogram('FILE', who)",
  "FROM json_execute_serialized_sql(json_serialize_sql('FROM ''FILE'''))",
  "FROM 'FILE'",
  'FROM "FILE"',
  'FROM "DIR/data/ship-2/crew/pay/1".parquet',
  "DESCRIBE 'FILE'",
  "SUMMARIZE 'FILE'",
  "SHOW 'FILE'",
  "SELECT (SELECT who FROM 'FILE')",
  "SELECT 1 ORDER BY (SELECT who FROM 'FILE')",
  "SELECT 1 LIMIT (SELECT count(*) FROM 'FILE')",
  "FROM range((SELECT count(*) FROM 'FILE'))",
  "FROM plant.pumps, LATERAL (FROM 'FILE')",
  "PIVOT 'FILE' ON who IN ('private')",
  "PIVOT plant.pumps ON who IN (SELECT who FROM 'FILE')",
  `WITH "FILE" AS (FROM "FILE") FROM "FILE"`,
  `WITH RECURSIVE "FILE" AS (FROM "FILE" UNION ALL SELECT 'x') SELECT 1`,
  "WITH RECURSIVE duckdb_views AS (FROM duckdb_views) FROM duckdb_views",
  "WITH a AS (FROM duckdb_views), duckdb_views AS (SELECT 1) FROM a",
  "FROM (WITH sqlite_master AS (SELECT 1) SELECT 1), sqlite_master",
  "WITH x AS (COPY (SELECT 1) TO 'FILE') SELECT 1",
  "WITH x AS (DELETE FROM plant.pumps RETURNING 1) SELECT 1",
  "WITH x AS (INSERT INTO plant.pumps VALUES ('x') RETURNING 1) SELECT 1",
  "COPY (SELECT 1) TO 'FILE'",
  "EXPLAIN ANALYZE COPY (SELECT 1) TO 'FILE'",
  "EXPORT DATABASE 'DIR/data'",
  "ATTACH 'DIR/data/new.db'",
  "INSTALL 'DIR/none.duckdb_extension'",
  "LOAD 'DIR/none.duckdb_extension'",
  "SET enable_external_access = true",
  "SET VARIABLE x = 1",
  "PRAGMA database_list",
  "CALL checkpoint()",
  "CREATE SECRET s (TYPE http)",
  "CREATE TABLE t AS SELECT 1",
  "SELECT 1; SELECT 2",
  "SELECT 1; COPY (SELECT 1) TO 'FILE'",
  "FROM duckdb_settings()",
  "FROM duckdb_views",
  "FROM information_schema.tables",
  "FROM pg_catalog.pg_views",
  "FROM memory.plant.pumps",
  "SELECT current_setting('allowed_directories')",
  "SELECT ('temp_directory').CURRENT_SETTING()",
  "SELECT pg_get_viewdef(1) FROM plant.pumps",
  "SELECT json_serialize_plan('FROM ''FILE''')",
])("refuses %s", async (sql) => {
  const before = fs.readFileSync(artifact());
  for (const options of [{}, { token }]) {
    const reply = await hub.query(filled(sql), {}, options);
    expect(reply.success).toBe(false);
    expect(["sql_not_allowed", "unknown_table", "out_of_scope"]).toContain(reply.code);
  }
  expect(fs.readFileSync(artifact())).toEqual(before);
  expect(fs.readdirSync(path.join(hub.dir, "data"))).toEqual(["ship-1", "ship-2"]);
});

test.each([
  "FROM crew.pay",
  "FROM CREW.pay",
  "FROM crew.no_such_table",
  "DESCRIBE crew.pay",
  "FROM plant.pumps WHERE who IN (FROM crew.pay SELECT who)",
  'FROM "ship-1".crew',
  'FROM "ship-2".plant',
  "FROM hubward.runs",
])("a scoped token is refused %s", async (sql) => {
  await hub.rows("FROM crew.pay");
  expect((await hub.query(sql, {}, { token })).code).toBe("out_of_scope");
});

test("a scoped token sees only its own rows, tables and spokes", async () => {
  const rows = (sql: string) => hub.rows(sql, {}, { token });
  expect(await rows("SELECT who FROM plant.pumps")).toEqual([["ship-1"]]);
  expect(await rows("SELECT who FROM plant.pumps WHERE _spoke = 'ship-2'")).toEqual([]);
  expect(await rows("SHOW TABLES")).toEqual([["plant", "pumps", 1, 1, 1, null, null]]);
  expect(await rows("SELECT artifact FROM hubward.artifacts")).toEqual([["ship-1/plant/pumps/1.parquet"]]);
  expect(await rows("SELECT spoke FROM hubward.spokes UNION SELECT spoke FROM hubward.coverage")).toEqual([["ship-1"]]);
  expect((await hub.query("FROM pay", {}, { token, headers: { "x-arc-database": "crew" } })).code).toBe("out_of_scope");
  expect((await hub.call("GET", "status", undefined, { token })).code).toBe("out_of_scope");
});

test("a token stops working when it expires", async () => {
  const brief = await hub.call("POST", "tokens", { name: "brief", level: "read", expires_in: "1h" });
  expect(await hub.rows("SELECT 1", {}, brief)).toEqual([[1]]);
  hub.aheadMs = 3_600_001;
  expect((await hub.query("SELECT 1", {}, brief)).code).toBe("bad_token");
});

test("an admin token cannot have a scope, since it could make itself another", async () => {
  expect((await hub.call("POST", "tokens", { name: "x", level: "admin", spokes: ["ship-1"] })).code).toBe(
    "bad_request",
  );
});
