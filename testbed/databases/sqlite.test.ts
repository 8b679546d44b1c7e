import fs from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startDevice } from "../pipelines/fixture.js";
import { databaseCases, reading, runOrThrow } from "./cases.js";

function source() {
  const file = testSite().path("source.db");
  return { url: `sqlite:${file}`, sql: (text) => new Sqlite(file).exec(text).close() };
}

databaseCases(source);

test("each value keeps its own type, and a row with no readable time is set aside", async () => {
  const { url, sql } = source();
  sql(`CREATE TABLE t (stamp TEXT, n, code TEXT, raw BLOB, v, never);
    INSERT INTO t VALUES ('2026-03-04 05:06:07', -9223372036854775808, '00123', x'00ff', 2, NULL),
      ('2026-03-04 05:06:08', 9007199254740993, '', NULL, 2.5, NULL), ('2026-03-04 05:06:09', 0, NULL, NULL, 'ERR', NULL),
      ('soon', 1, NULL, NULL, 1, NULL)`);
  const device = await startDevice();
  device.define("p", reading({ url, table: "t", time: "stamp", timezone: "Europe/Berlin" }));
  await runOrThrow(device);
  expect((await device.rows("t.out")).map(Object.values)).toEqual([
    ["2026-03-04T04:06:07Z", "-9223372036854775808", "00123", "00ff", "2", null, null],
    ["2026-03-04T04:06:08Z", "9007199254740993", "", null, "2.5", null, null],
    ["2026-03-04T04:06:09Z", "0", null, null, null, null, "ERR"],
  ]);
  expect(await device.column("quarantine.p", "reason")).toEqual([expect.stringContaining("soon")]);
});

test("doctor names a file that is not there", async () => {
  const device = await startDevice();
  device.define("p", reading({ url: "sqlite:missing.db", table: "t" }));
  expect((await device.call("POST", "/api/v1/doctor")).checks).toContainEqual(
    expect.objectContaining({ ok: false, message: expect.stringContaining(device.path("missing.db")) }),
  );
});

test("a database in WAL mode is read whether its application is open, closed or killed, and nothing is left beside it", async () => {
  const folder = testSite().path("app");
  const file = path.join(folder, "app.db");
  fs.mkdirSync(folder);
  const application = new Sqlite(file);
  application.exec("PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
  const device = await startDevice();
  device.define("p", reading({ url: `sqlite:${file}`, table: "t", cursor: "id" }));
  async function read() {
    const before = fs.readdirSync(folder);
    await runOrThrow(device);
    expect(
      (await device.call("POST", "/api/v1/doctor")).checks.filter(({ subject }) => subject.includes(file)),
    ).toMatchObject([{ ok: true }]);
    expect(fs.readdirSync(folder)).toEqual(before);
    return device.column("t.out", "id");
  }
  expect(await read()).toEqual(["1"]);

  application.exec("INSERT INTO t VALUES (2)").close();
  expect(fs.readdirSync(folder)).toEqual(["app.db"]);
  expect((await read()).sort()).toEqual(["1", "2"]);

  const again = new Sqlite(file).exec("INSERT INTO t VALUES (3)");
  const left = ["", "-wal"].map((end) => [file + end, fs.readFileSync(file + end)]);
  again.close();
  for (const [name, bytes] of left) fs.writeFileSync(name, bytes);
  expect((await read()).sort()).toEqual(["1", "2", "3"]);
});
