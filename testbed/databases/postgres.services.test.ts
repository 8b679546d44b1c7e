import fs from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import YAML from "yaml";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { hubwardJson } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { seeded, textRows } from "../live/fixture.js";
import { startDevice } from "../pipelines/fixture.js";
import { startPgBouncer } from "../services/pgbouncer.js";
import { startPostgres } from "../services/postgres.js";
import { applicationBeside } from "./application.js";
import { databaseCases, failCommit, reading, runOrThrow } from "./cases.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startPostgres>>;
let pooler: string;
beforeAll(async () => {
  server = await startPostgres(site);
  pooler = await startPgBouncer(site, server.url);
});
afterAll(() => site.close());
const application = applicationBeside(() => [server.url, pooler]);

describe("directly", () => databaseCases(() => server, "$1"));
describe("through PgBouncer", () => {
  beforeAll(async () => {
    await server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC");
  });
  databaseCases(() => ({ url: pooler, sql: server.sql }), "$1");
});

const define = (dir, name, pipeline) =>
  fs.writeFileSync(path.join(dir, `pipelines/${name}.yaml`), YAML.stringify(pipeline));

test("types reach the hub exactly, from a table and from its changes", async () => {
  const columns = [
    ["bigint", "-9223372036854775808", "BIGINT"],
    ["numeric(20,0)", "18446744073709551615", "DECIMAL(20,0)"],
    ["numeric", "-0.123456789012345678901234567891", "DECIMAL(38,30)"],
    ["price", "12.50", "DECIMAL(6,2)"],
    ["float8", "0.30000000000000004", "DOUBLE"],
    ["boolean", "true", "BOOLEAN"],
    ["text", "00123", "VARCHAR"],
    ["timestamp", "1066-10-14 09:00:00.000001", "TIMESTAMP"],
    ["timestamptz", "2026-03-04 05:06:07.5+00", "TIMESTAMP WITH TIME ZONE"],
    ["date", "1969-12-31", "DATE"],
    ["bytea", "\\xFF", "BLOB"],
    ["uuid", "123e4567-e89b-12d3-a456-426614174000", "VARCHAR"],
    ["jsonb", '{"n": 9007199254740993}', "VARCHAR"],
    ["bigint[]", "{9007199254740993,NULL}", "BIGINT[]", "[9007199254740993, NULL]"],
    ["text[]", '{"a b",c}', "VARCHAR[]", "[a b, c]"],
  ];
  const row = (id) =>
    `INSERT INTO types VALUES (${id}, 'NaN', ${columns.map(([, text]) => `'${text}'`)}), (-${id}, 1, ${columns.map(() => "NULL")})`;
  await server.sql(`CREATE DOMAIN price AS numeric(6,2);
    CREATE TABLE types (id int PRIMARY KEY, odd numeric, ${columns.map(([type], at) => `c${at} ${type}`)}); ${row(1)}`);
  const here = testSite();
  const hub = await startHub(here);
  const spoke = await startSpoke(here, hub, "ship");
  for (const [name, more] of Object.entries({ plain: { cursor: "id" }, log: { changes: { slot: "types" } } })) {
    define(spoke.dir, name, {
      steps: [{ read_database: { url: server.url, table: "types", ...more } }, { write: `t.${name}` }],
    });
    await runOrThrow({ run: () => spoke.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true }) });
  }
  await server.sql(row(2));
  await runOrThrow({ run: () => spoke.call("POST", "/api/v1/pipelines/log/runs", { wait: true }) });
  await spoke.sync();
  const list = columns.map((_, at) => `c${at}, typeof(c${at}) AS t${at}`);
  for (const from of ["t.plain WHERE id = 1", "t.log WHERE id = 1", "t.log_current WHERE id = 2"]) {
    expect(await textRows(hub, `SELECT odd, odd__varchar, ${list} FROM ${from}`)).toEqual([
      [null, "NaN", ...columns.flatMap(([, text, type, shown = text]) => [shown, type])],
    ]);
  }
});

test("wide rows cross page boundaries whole, and a preview stops early", async () => {
  await server.sql(
    "CREATE TABLE wide AS SELECT n AS id, repeat(md5(n::text), n * 37 % 4000) AS text FROM generate_series(1, 400) n",
  );
  const device = await startDevice();
  device.define("p", reading({ url: server.url, query: "SELECT * FROM wide ORDER BY id" }));
  expect((await device.call("POST", "/api/v1/pipelines/p/preview", {})).steps).toHaveLength(2);
  await runOrThrow(device);
  const same =
    (await server.sql("SELECT text FROM wide ORDER BY id")).join() === (await device.column("t.out", "text")).join();
  expect(same).toBe(true);
});

describe("change capture", () => {
  async function capturing(table, more = {}) {
    await server.sql(`CREATE TABLE ${table} (id int PRIMARY KEY, v text); INSERT INTO ${table} VALUES (1, 'a')`);
    const device = await startDevice();
    const options = { url: server.url, table, changes: { slot: table }, ...more };
    device.define("p", reading(options));
    const log = async () =>
      (await device.rows("t.out")).map(({ _op, id, v }) => [_op, id, v].filter(Boolean).join(" "));
    const confirmed = () =>
      server.sql(`SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '${table}'`);
    return { device, options, log, confirmed };
  }

  test("each kind of change, a new column, and a large value that an update leaves out", async () => {
    const { device, log } = await capturing("kinds", { chunk: 2 });
    await runOrThrow(device);
    await server.sql("ALTER TABLE kinds ADD big text; ALTER TABLE kinds ALTER big SET STORAGE EXTERNAL");
    await runOrThrow(device);
    for (const statement of [
      "INSERT INTO kinds VALUES (2, 'b')",
      "UPDATE kinds SET v = 'c' WHERE id = 1",
      "UPDATE kinds SET id = 3 WHERE id = 2",
      "BEGIN; DELETE FROM kinds; ROLLBACK",
      "TRUNCATE kinds",
      "INSERT INTO kinds VALUES (4, 'd', repeat('y', 9000))",
      "UPDATE kinds SET v = 'e'",
    ]) {
      await server.sql(statement);
    }
    await runOrThrow(device);
    expect((await log()).join(", ")).toBe(
      "truncate, snapshot 1 a, insert 2 b, update 1 c, delete 2, insert 3 b, truncate, insert 4 d, update 4 e",
    );
    expect((await device.rows("t.out")).at(-1)).toMatchObject({ _key: '["4"]', big: "y".repeat(9000) });
  });

  test("the slot moves only after the commit, and a server's crash repeats nothing", async () => {
    const { device, log, confirmed } = await capturing("durable");
    failCommit(device, 1);
    await expect(runOrThrow(device)).rejects.toThrow("the power failed");
    expect(await confirmed()).toEqual([]);
    await runOrThrow(device);
    const before = await confirmed();
    await server.sql("INSERT INTO durable VALUES (2, 'b')");
    failCommit(device, 1);
    await expect(runOrThrow(device)).rejects.toThrow("the power failed");
    expect(await confirmed()).toEqual(before);
    await runOrThrow(device);
    expect(await confirmed()).not.toEqual(before);
    await application.without(server.crash);
    await runOrThrow(device);
    expect(await log()).toEqual(["truncate", "snapshot 1 a", "insert 2 b"]);
  });

  test("a slot has one owner", async () => {
    const { device, options } = await capturing("owned");
    await runOrThrow(device);
    const stranger = await startDevice();
    stranger.define("p", reading(options));
    await expect(runOrThrow(stranger)).rejects.toThrow(/slot_taken.*owned/);
    await expect(runOrThrow(stranger, { reset: true })).rejects.toThrow("slot_taken");
    device.define("q", reading(options));
    await expect(device.run("q")).rejects.toThrow("replication slot owned");
  });

  test.each([
    ["moved", "SELECT pg_replication_slot_advance('moved', pg_current_wal_lsn())"],
    ["dropped", "SELECT pg_drop_replication_slot('dropped')"],
    [
      "unpublished",
      "ALTER PUBLICATION unpublished DROP TABLE unpublished; ALTER PUBLICATION unpublished ADD TABLE unpublished",
    ],
  ])("a gap stops the run, until a new snapshot (%s)", async (name, statement) => {
    const { device, log } = await capturing(`gap_${name}`, { changes: { slot: name } });
    await runOrThrow(device);
    await server.sql(`UPDATE gap_${name} SET v = 'missed'`);
    await server.sql(statement.replaceAll("TABLE ", "TABLE gap_"));
    await expect(runOrThrow(device)).rejects.toThrow(/source_gap.*--reset/);
    await runOrThrow(device, { reset: true });
    expect(await log()).toEqual(["truncate", "snapshot 1 a", "truncate", "snapshot 1 missed"]);
  });

  test("doctor's remedies, run as they are, make it work", async () => {
    await server.sql("CREATE ROLE reader LOGIN PASSWORD 'p@ss/word'");
    const { device, log } = await capturing("granted", {
      url: server.url.replace("postgres@", "reader@"),
      password: `\${secret.db}`,
    });
    await device.node.secrets.store({ db: "p@ss/word" });
    const failing = async () =>
      (await device.call("POST", "/api/v1/doctor")).checks.filter(
        ({ ok, subject }) => !ok && subject.includes("postgres"),
      );
    const remedies = (await failing()).map(({ remedy }) => remedy.replace(/^As [^:]*: /, ""));
    expect(remedies.map((remedy) => remedy.split(" ")[0])).toEqual(["GRANT", "ALTER", "CREATE"]);
    for (const remedy of remedies) await server.sql(remedy);
    expect(await failing()).toEqual([]);
    await runOrThrow(device);
    await server.sql("DELETE FROM granted");
    await runOrThrow(device);
    expect(await log()).toEqual(["truncate", "snapshot 1 a", "delete 1"]);
  });

  test("under concurrent changes and kills, the hub's current state equals the table", async () => {
    await server.sql(
      `CREATE TABLE busy (id int PRIMARY KEY, n bigint); INSERT INTO busy SELECT n, n FROM generate_series(1, 3000) n`,
    );
    const here = testSite();
    const hub = await startHub(here);
    const dir = await here.initSpoke(hub.dir, "ship", hub.url);
    const read_database = { url: server.url, table: "busy", changes: { slot: "busy" }, chunk: 200 };
    define(dir, "p", { every: "1s", steps: [{ read_database }, { write: "t.busy" }] });
    const random = seeded(5);
    const id = () => Math.floor(random() * 4000);
    const statements = [
      () => `INSERT INTO busy VALUES (${id()}, 9007199254740993) ON CONFLICT DO NOTHING`,
      (at = id()) => `UPDATE busy SET n = n + 1 WHERE id BETWEEN ${at} AND ${at + 9}`,
      () => `DELETE FROM busy WHERE id = ${id()}`,
      () => `UPDATE busy SET id = -id - 1 WHERE id = ${id()}`,
    ];
    let writing = true;
    const writers = [1, 2].map(async () => {
      // A deadlock or a taken key only rolls one transaction back.
      while (writing)
        await server.sql(`${statements.map((make) => make()).join(";")}; SELECT pg_sleep(0.02)`).catch(() => {});
    });
    for (let round = 0; round < 5; round++) {
      const daemon = await here.serve(dir);
      await setTimeout(800 + random() * 2500);
      await daemon.stop("SIGKILL");
    }
    await hubwardJson(dir, ["run", "p"]);
    await setTimeout(300);
    writing = false;
    await Promise.all(writers);
    await hubwardJson(dir, ["run", "p"]);
    await hubwardJson(dir, ["sync"]);
    expect(await textRows(hub, "SELECT id, n FROM t.busy_current ORDER BY id")).toEqual(
      await server.sql("SELECT * FROM busy ORDER BY id"),
    );
    const counts = "count(DISTINCT _op), count(*) - count(DISTINCT (_position, _seq, _key))";
    expect(await textRows(hub, `SELECT ${counts} FROM t.busy`)).toEqual([["5", "0"]]);
  });
});
