import fs from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import YAML from "yaml";
import { cString, frame } from "../../src/sql/results/postgres/frames.js";
import { readings } from "../completeness/fixture.js";
import { startSpoke } from "../harness/nodes.js";
import { Site } from "../harness/site.js";
import { startPostgres } from "../services/postgres.js";
import { Door, rowsOf } from "./fixture.js";
import { expandMacros } from "./grafana.js";
import { bind, exchange, execute, messagesIn, parse, startup } from "./raw.js";

const site = new Site();
let door: Door;

beforeAll(async () => {
  door = await Door.open(site);
  const settings = {
    links: [{ name: "satellite", lowest_priority: "normal" }],
    priorities: [{ path: "**/held-*", priority: "low" }],
  };
  const spoke = await startSpoke(site, door.hub, "ship-1", { settings });
  spoke.put("plant/pumps/sent.parquet", await readings("2025-12-23 06:00", 60));
  spoke.put("plant/pumps/held-1.parquet", await readings("2025-12-24 06:00", 360));
  await spoke.sync();
  await door.deliver("ship-1", "crew/secret_pay/1.parquet", "SELECT 5000 AS secret_wage");
  await door.hub.call("POST", "/api/v1/views", { name: "plant.secret_view", sql: "FROM crew.secret_pay" });
  await door.deliver("secret-ship", "plant/secret_still/1.parquet", "SELECT 40 AS secret_proof");
});
afterAll(() => site.close());

test("values of each type have the bytes that PostgreSQL gives them, as text and in binary", async () => {
  const values = [
    ...[
      "true",
      "'-32768'::int2",
      "'-9223372036854775808'::int8",
      "0.1::float4",
      "0.1::float",
      "'NaN'::float8",
      "'-Infinity'::float8",
    ],
    ...[
      "-10000.0100::numeric(12,4)",
      "0::numeric(5,2)",
      "0.00001::numeric(9,5)",
      "1234567890123456789012345678::numeric(38,0)",
    ],
    ...[
      "'温 \"'::text",
      "''::text",
      "'\\x00ff'::bytea",
      "NULL::int4",
      "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid",
      "'{\"a\": 1}'::json",
    ],
    ...[
      "'1969-12-31'::date",
      "'infinity'::date",
      "'23:59:59.00001'::time",
      "'12026-01-01 00:00:00.5'::timestamp",
      "'-infinity'::timestamp",
    ],
    ...[
      "'1969-12-31 23:59:59.000001+02'::timestamptz",
      "'14 months -3 days 1 second'::interval",
      "'0 seconds'::interval",
    ],
    ...["ARRAY['a b', NULL, 'null', '']::text[]", "ARRAY[1, 2]::int8[]", "ARRAY[]::int4[]"],
  ];
  const sql = `SELECT ${values}`;
  const real = await startPostgres(site);
  const client = await door.connect();
  const ours = await rowsOf(client, sql);
  expect(ours).toEqual(await real.sql(`SET timezone = 'UTC'; ${sql}`));
  // A table that is named alone has its query written out anew.
  expect(await rowsOf(client, `${sql} FROM pumps LIMIT 1`)).toEqual(ours);

  const rowFrom = async (port, ...first) => {
    const bytes = await exchange(port, ...first, parse("", sql), bind("", ""), execute(""), frame("S"), frame("X"));
    return messagesIn(bytes)
      .find(({ type }) => type === "D")
      .body.toString("hex");
  };
  expect(await rowFrom(door.port, startup(), frame("p", cString(door.hub.adminToken)))).toBe(
    await rowFrom(Number(new URL(real.url).port), startup("user", "postgres")),
  );
});

test("Grafana's editor finds the version, the tables and their columns", async () => {
  const client = await door.connect();
  expect(await client.query("-- ping")).toMatchObject({ rows: [] });
  expect(await rowsOf(client, "SELECT current_setting('server_version_num')::int/100 as version")).toEqual([["1900"]]);
  expect(await rowsOf(client, "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'")).toEqual([]);
  const isOnPath = `quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[at]) = '"$user"' THEN user ELSE trim(path[at]) END
    FROM string_to_array(current_setting('search_path'), ',') path, generate_series(array_lower(path, 1), array_upper(path, 1)) at)`;
  const tables = `SELECT CASE WHEN ${isOnPath} THEN '' ELSE quote_ident(table_schema) || '.' END || quote_ident(table_name)
    FROM information_schema.tables WHERE table_schema NOT IN ('information_schema', 'pg_catalog')`;
  expect((await rowsOf(client, tables)).flat()).toEqual(expect.arrayContaining(["plant.pumps", "hubward.gaps"]));
  const columns = `SELECT quote_ident(column_name), data_type FROM information_schema.columns
    WHERE ARRAY[table_schema, table_name]::text[] = parse_ident('plant.pumps') ORDER BY ordinal_position`;
  expect(await rowsOf(client, columns)).toEqual([
    ...[
      ['"time"', "timestamp with time zone"],
      ["value", "bigint"],
      ["_spoke", "text"],
      ["_artifact", "text"],
    ],
  ]);
});

test("each panel of the fleet's dashboard answers, from the data source that is provisioned", async () => {
  const read = (name) =>
    YAML.parse(fs.readFileSync(new URL(`../../docs/examples/grafana/${name}`, import.meta.url), "utf8"));
  const [{ type, uid, user, jsonData }] = read("datasource.yaml").datasources;
  const client = await door.connect({ user, database: jsonData.database, password: await door.token("grafana") });
  const [from, to] = [-86_400_000, 60_000].map((ms) => new Date(Date.now() + ms).toISOString());
  const shown = {};
  for (const { title, datasource, targets } of read("fleet.json").panels) {
    expect(datasource).toEqual({ type, uid });
    shown[title] = await rowsOf(client, expandMacros(targets[0].rawSql, from, to, 60));
    expect(shown[title].length, title).toBeGreaterThan(0);
  }
  expect(shown).toMatchObject({ Spokes: [["1"]], Rows: [["62"]], "Artifacts awaited": [["1"]], Losses: [["0"]] });
});

test("no part of the catalog tells a scoped token of what is outside its scope", async () => {
  const admin = await door.connect({ application_name: "secret-app", database: "secret-db" });
  const scoped = await door.connect({
    password: await door.token("owner", { databases: ["plant"], spokes: ["ship-1"] }),
  });
  const readable = `SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v') AND has_table_privilege(oid, 'SELECT')`;
  const names = (await rowsOf(scoped, readable)).flat();
  expect(names.length).toBeGreaterThan(100);
  const telling = async (client, some) => {
    const counts = some.map((name) => `SELECT '${name}' FROM ${name} t WHERE t::text ~ 'sec[r]et[-_]|^\\(\\d+,cr[e]w'`);
    return (await rowsOf(client, counts.join(" UNION "))).flat().sort();
  };
  const tables = (await rowsOf(scoped, `${readable} AND relkind = 'r'`)).flat();
  expect(await telling(admin, tables)).toEqual(["pg_attribute", "pg_class", "pg_database", "pg_namespace"]);
  expect(await telling(scoped, [...tables, "pg_stat_activity", "pg_settings", "pg_prepared_statements"])).toEqual([]);
  expect(await rowsOf(scoped, "SELECT tablename FROM pg_tables WHERE schemaname = 'plant'")).toEqual([["pumps"]]);
});

test("a new table, column or view is in the catalog at once", async () => {
  const client = await door.connect();
  const columns = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('yard.cranes') ORDER BY attnum";
  expect(await rowsOf(client, columns)).toEqual([]);
  await door.deliver("ship-1", "yard/cranes/1.parquet", "SELECT 1 AS xmin");
  expect((await rowsOf(client, columns)).flat()).toEqual(["xmin", "_spoke", "_artifact"]);
  await door.deliver("ship-1", "yard/cranes/2.parquet", 'SELECT 1 AS "Load ""t"""');
  expect((await rowsOf(client, columns)).flat()).toEqual(["xmin", 'Load "t"', "_spoke", "_artifact"]);
  await door.hub.call("POST", "/api/v1/views", {
    name: "yard.docks",
    sql: "SELECT _spoke, max(xmin) AS most FROM yard.cranes GROUP BY 1",
  });
  await door.deliver("ship-1", "yard/docks/1.parquet", "SELECT 1 AS hidden");
  expect((await rowsOf(client, columns.replace("cranes", "docks"))).flat()).toEqual(["_spoke", "most"]);
});

test("the catalog reads no file, changes nothing, and ends a query that goes too far", async () => {
  const client = await door.connect();
  const refused = [
    `SELECT pg_read_file('${door.hub.dir}/secrets.yaml')`,
    "SELECT pg_ls_dir('.')",
    `SELECT lo_import('${door.hub.dir}/secrets.yaml') FROM pg_am`,
    "SELECT set_config('role', 'postgres', true) FROM pg_am",
    "SELECT query_to_xml('RESET ROLE', true, true, '') FROM pg_am",
    "SELECT * FROM pg_authid",
    "WITH gone AS (DELETE FROM pg_class RETURNING 1) SELECT * FROM gone",
    "COPY pg_class TO 'copy'",
  ];
  for (const sql of refused)
    await expect(client.query(sql), sql).rejects.toMatchObject({ code: expect.stringMatching(/^42(501|601)/) });
  const { entries } = await door.hub.call("GET", "/api/v1/audit");
  expect(entries.map(({ detail }) => detail)).toContain(JSON.stringify({ sql: refused[0] }));
  await expect(client.query("SELECT repeat('a', 1000000000) FROM pg_am")).rejects.toMatchObject({ code: "53200" });
  await expect(client.query("SELECT repeat('a', 9000000) FROM pg_am")).rejects.toMatchObject({ code: "54000" });
  const endless = "SET LOCAL statement_timeout = '2s'; SELECT count(*) FROM pg_proc a, pg_proc b, pg_proc c";
  await expect(client.query(endless)).rejects.toMatchObject({ code: "57014" });
  expect(await rowsOf(client, "SELECT current_schema()")).toEqual([["public"]]);
});

test("a token cannot leave answers unread without end", async () => {
  const client = await door.connect();
  const hold = (name, bytes) => client.query(`DECLARE ${name} CURSOR WITH HOLD FOR SELECT repeat('a', ${bytes})`);
  await hold("a", 135e6);
  await expect(hold("b", 1)).rejects.toMatchObject({ code: "53200" });
  expect(await rowsOf(client, "CLOSE ALL; SELECT 1")).toEqual([["1"]]);
});
