// What holds for reading MySQL and MariaDB alike.
import { expect, test } from "vitest";
import type { Check } from "../../src/platform/service.js";
import { startDevice } from "../pipelines/fixture.js";
import type { MysqlServer } from "../services/mysql.js";
import { databaseCases, reading, runOrThrow } from "./cases.js";

export function mysqlCases(server: () => MysqlServer): void {
  databaseCases(server);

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
      ["FLOAT", "21.3", "21.3"],
      ["FLOAT", "16777216", "16777216"],
    ];
    await server().sql(`SET time_zone = '+02:00', sql_mode = ''; CREATE TABLE types (${columns.map(([type], at) => `c${at} ${type}`)});
    INSERT INTO types VALUES (${columns.map(([, literal]) => literal)})`);
    const device = await startDevice();
    device.define("p", reading({ url: server().url, table: "types" }));
    await runOrThrow(device);
    expect(await device.rows("t.out")).toEqual([
      {
        ...Object.fromEntries(columns.map(([, , text], at) => [`c${at}`, text])),
        ...{ c3__varchar: `${"9".repeat(60)}.25`, c9__varchar: "0000-00-00" },
      },
    ]);
  });

  test("doctor gives the GRANT that is missing, and it works", async () => {
    await server().sql(`CREATE TABLE private (id INT); CREATE TABLE other (id INT);
    CREATE USER reader IDENTIFIED BY 'p@ss/word'; GRANT SELECT ON other TO reader`);
    const device = await startDevice();
    const check = async (password: string) => {
      await device.node.secrets.store({ db: password });
      device.define(
        "p",
        reading({ url: server().url.replace("root", "reader"), password: `\${secret.db}`, table: "private" }),
      );
      return (await device.call<{ checks: Check[] }>("POST", "/api/v1/doctor")).checks.find(({ subject }) =>
        subject.includes("mysql"),
      );
    };
    expect(await check("mistyped")).toMatchObject({ ok: false, remedy: expect.stringContaining("password") });
    await server().sql(
      `${(await check("p@ss/word"))?.remedy}`.replace(/^As [^:]*: /, "").replace(/'(127.0.0.1|localhost)'/, "'%'"),
    );
    expect(await check("p@ss/word")).toMatchObject({ ok: true });
  });

  test("a key of any type, read in chunks, gives each row once", async () => {
    const keys = {
      "BIT(16)": "0, 1, 48, 49, 50, 255, 12594, 65535",
      "BIT(64)": "0, 9007199254740992, 9007199254740993, 18446744073709551614, 18446744073709551615",
      FLOAT: "-0.1, 0.1, 0.2, 21.3, 21.4, 1e30",
      YEAR: "0, 1901, 1970, 2000, 2069, 2155",
      "TIME(3)": "'-100:00:00', '-00:00:00.001', '00:00:00', '00:00:00.05', '9:00:00', '100:00:00'",
      "DATETIME(6)": "'2026-01-01', '2026-01-01 00:00:00.000001', '2026-01-01 00:00:00.000002'",
      "VARBINARY(4)": "x'', x'00', x'41', x'61', x'c3', x'ff', x'ff00'",
      "ENUM('z','a','10','2')": "'z', 'a', '10', '2'",
      "SET('z','a')": "'', 'z', 'a', 'z,a'",
      "VARCHAR(4) CHARACTER SET latin1": "'a', 'B', 'c', 'ä1', 'z'",
    };
    const device = await startDevice();
    for (const [at, [type, list]] of Object.entries(keys).entries()) {
      const rows = list.split(", ").map((value, n) => `(${value}, ${n})`);
      await server().sql(`CREATE TABLE key${at} (k ${type} PRIMARY KEY, n INT); INSERT INTO key${at} VALUES ${rows}`);
      device.define("p", [
        { read_database: { url: server().url, table: `key${at}`, chunk: 1 } },
        { write: `t.key${at}` },
      ]);
      await runOrThrow(device);
      expect((await device.column(`t.key${at}`, "n")).sort(), type).toEqual(rows.map((_, n) => `${n}`));
    }
  });

  test("a failure of TLS names the setting that helps", async () => {
    const device = await startDevice();
    device.define("p", reading({ url: `${server().url}?sslmode=require`, query: "SELECT 1 AS n" }));
    const failure = await runOrThrow(device).catch(String);
    const [, mode] = /sslmode=(disable|no-verify)/.exec(`${failure}`) ?? [];
    device.define("p", reading({ url: `${server().url}?sslmode=${mode}`, query: "SELECT 1 AS n" }));
    await runOrThrow(device);
    expect(mode, `${failure}`).toBeDefined();
  });
}
