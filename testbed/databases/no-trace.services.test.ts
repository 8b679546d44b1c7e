// Reading someone's database must not change what their own application can do.
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Site } from "../harness/site.js";
import { startDevice } from "../pipelines/fixture.js";
import { startPgBouncer } from "../services/pgbouncer.js";
import { startPostgres } from "../services/postgres.js";
import { applicationBeside } from "./application.js";
import { reading, runOrThrow } from "./cases.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startPostgres>>;
let pooler: string;
beforeAll(async () => {
  server = await startPostgres(site, 18);
  pooler = await startPgBouncer(site, server.url);
});
afterAll(() => site.close());
const application = applicationBeside(() => [server.url, pooler]);

test("behind a pooler, the application goes on writing and keeps its settings", async () => {
  await server.sql("CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now())");
  const client = new pg.Client({ connectionString: pooler });
  await client.connect();
  onTestFinished(() => client.end());
  const settings = async () => (await client.query("SELECT name, setting FROM pg_settings ORDER BY 1")).rows;
  const before = await settings();

  let [isWriting, written] = [true, 0];
  const writing = (async () => {
    for (; isWriting || written === 0; written++) await client.query("INSERT INTO orders DEFAULT VALUES");
  })();
  const device = await startDevice();
  device.define("p", reading({ url: pooler, table: "orders", cursor: "id", chunk: 500 }));
  await Promise.all([
    writing,
    device
      .call("POST", "/api/v1/doctor")
      .then(() => runOrThrow(device))
      .finally(() => {
        isWriting = false;
      }),
  ]);
  await runOrThrow(device);
  expect(await settings()).toEqual(before);
  expect(await device.column("t.out", "id")).toHaveLength(written);
});

test("a query that would write is refused", async () => {
  await server.sql("CREATE SEQUENCE tickets");
  const device = await startDevice();
  device.define("p", reading({ url: server.url, query: "SELECT nextval('tickets') AS n" }));
  await expect(runOrThrow(device)).rejects.toThrow("read-only");
  expect(await server.sql("SELECT is_called FROM tickets")).toEqual([["f"]]);
});

test("no publication is made that would fail the updates of a partition, now or later", async () => {
  await server.sql(`CREATE TABLE parts (id int NOT NULL, v int) PARTITION BY RANGE (id);
    CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
    ALTER TABLE parts REPLICA IDENTITY FULL; INSERT INTO parts VALUES (1, 0)`);
  const device = await startDevice();
  device.define("p", reading({ url: server.url, table: "parts", key: "id", changes: { slot: "parts" } }));
  const remedies = async () =>
    (await device.call("POST", "/api/v1/doctor")).checks.flatMap(
      ({ subject, remedy }) => (subject.endsWith("#parts") && remedy) || [],
    );
  expect(await remedies()).toEqual([
    "As its owner: ALTER TABLE public.parts_1 REPLICA IDENTITY FULL;",
    expect.stringContaining("ALTER TABLE public.parts ADD PRIMARY KEY"),
  ]);
  await expect(runOrThrow(device)).rejects.toThrow("1 partition of public.parts");
  await server.sql("ALTER TABLE parts_1 REPLICA IDENTITY FULL");
  await expect(runOrThrow(device)).rejects.toThrow("partitions added later");
  expect(await server.sql("SELECT pubname FROM pg_publication")).toEqual([]);

  await server.sql("ALTER TABLE parts ADD PRIMARY KEY (id)");
  expect(await remedies()).toEqual([]);
  await runOrThrow(device);
  await server.sql(
    "CREATE TABLE parts_2 PARTITION OF parts FOR VALUES FROM (10) TO (20); INSERT INTO parts VALUES (11, 0)",
  );
  await server.sql("UPDATE parts SET v = 1");
  await runOrThrow(device);
  expect((await device.column("t.out", "_op")).filter((op) => op === "update")).toHaveLength(2);
});

test("no publication is made that would fail the updates of a table with a generated column", async () => {
  await server.sql(`CREATE TABLE made (id int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED,
    next int GENERATED ALWAYS AS (v + 1) VIRTUAL); ALTER TABLE made REPLICA IDENTITY FULL; INSERT INTO made VALUES (1, 1)`);
  // This is the harm.
  await expect(server.sql("CREATE PUBLICATION harm FOR TABLE made; UPDATE made SET v = 2")).rejects.toThrow(
    "cannot update",
  );
  const device = await startDevice();
  device.define("p", reading({ url: server.url, table: "made", changes: { slot: "made" } }));
  const check = (await device.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject.endsWith("#made"));
  expect(check).toMatchObject({ ok: false, message: expect.stringContaining("generated column twice") });
  await expect(runOrThrow(device)).rejects.toThrow("generated column twice");
  await server.sql("UPDATE made SET v = 2");

  await server.sql(/ALTER TABLE .*/.exec(check.remedy)[0]);
  await runOrThrow(device);
  await server.sql("UPDATE made SET v = 3");
  await runOrThrow(device);
  expect(await device.column("t.out", "v")).toEqual([null, "2", "3"]);
});

test("a failure of TLS names the setting that helps", async () => {
  const device = await startDevice();
  const read = (parameters) => {
    device.define("p", reading({ url: `${server.url}?${parameters}`, query: "SELECT 1 AS n" }));
    return runOrThrow(device);
  };
  await expect(read("sslmode=prefer")).rejects.toThrow("sslmode=disable");
  let certificate = "";
  await application.without(async () => {
    certificate = await server.secure();
  });
  for (const mode of ["require", "prefer"])
    await expect(read(`sslmode=${mode}`)).rejects.toThrow(/sslrootcert=FILE.*sslmode=no-verify/);
  await read("sslmode=no-verify");
  await read(`sslmode=require&sslrootcert=${certificate}`);
  expect(await device.column("t.out", "n")).toEqual(["1", "1"]);
});
