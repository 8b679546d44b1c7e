import { afterAll, beforeAll, expect, test } from "vitest";
import { Site } from "../harness/site.js";
import { startDevice } from "../pipelines/fixture.js";
import { startMariadb } from "../services/mariadb.js";
import { databaseCases, reading, runOrThrow } from "./cases.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startMariadb>>;
beforeAll(async () => {
  server = await startMariadb(site);
});
afterAll(() => site.close());

databaseCases(() => server);

test("types map exactly", async () => {
  const columns = [
    ["BIGINT", "-9223372036854775808", "-9223372036854775808"],
    ["BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"],
    ["DECIMAL(30,10)", "-12345678901234567890.0123456789", "-12345678901234567890.0123456789"],
    ["DECIMAL(65,2)", `${"9".repeat(60)}.25`, null],
    ["DOUBLE", "0.30000000000000004e0", "0.30000000000000004"],
    ["VARCHAR(9)", "'00123😀'", "00123😀"],
    ["VARBINARY(9)", "x'00ff'", "00ff"],
    ["DATETIME(6)", "'2026-03-04 05:06:07.000001'", "2026-03-04T05:06:07.000001Z"],
    ["TIMESTAMP NULL", "'2026-03-04 05:00:00'", "2026-03-04T03:00:00Z"],
    ["DATE", "'0000-00-00'", null],
    ["DATE", "'2026-03-04'", "2026-03-04"],
    ["TIME", "'-100:00:01'", "-100:00:01"],
    ["JSON", `'{"n": 9007199254740993}'`, '{"n": 9007199254740993}'],
    ["UUID", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"],
  ];
  await server.sql(`SET time_zone = '+02:00'; CREATE TABLE types (${columns.map(([type], at) => `c${at} ${type}`)});
    INSERT INTO types VALUES (${columns.map(([, literal]) => literal)})`);
  const device = await startDevice();
  device.define("p", reading({ url: server.url, table: "types" }));
  await runOrThrow(device);
  expect(await device.rows("t.out")).toEqual([
    {
      ...Object.fromEntries(columns.map(([, , text], at) => [`c${at}`, text])),
      ...{ c3__varchar: `${"9".repeat(60)}.25`, c9__varchar: "0000-00-00" },
    },
  ]);
});

test("doctor gives the GRANT that is missing, and it works", async () => {
  await server.sql(`CREATE TABLE private (id INT); CREATE TABLE other (id INT);
    CREATE USER reader IDENTIFIED BY 'p@ss/word'; GRANT SELECT ON other TO reader`);
  const device = await startDevice();
  const check = async (password) => {
    await device.node.secrets.store({ db: password });
    device.define(
      "p",
      reading({ url: server.url.replace("root", "reader"), password: `\${secret.db}`, table: "private" }),
    );
    return (await device.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject.includes("mysql"));
  };
  expect(await check("mistyped")).toMatchObject({ ok: false, remedy: expect.stringContaining("password") });
  await server.sql(/GRANT .*/.exec((await check("p@ss/word")).remedy)[0].replace("'127.0.0.1'", "'%'"));
  expect(await check("p@ss/word")).toMatchObject({ ok: true });
});
