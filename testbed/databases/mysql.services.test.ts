import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Site } from "../harness/site.js";
import { startDevice } from "../pipelines/fixture.js";
import { type MysqlServer, startMysql } from "../services/mysql.js";
import { applicationBeside } from "./application.js";
import { binlogCases } from "./binlog-cases.js";
import { reading, runOrThrow } from "./cases.js";
import { mysqlCases } from "./mysql-cases.js";

const site = new Site();
let server: MysqlServer;
beforeAll(async () => {
  server = await startMysql(site);
});
afterAll(() => site.close());
const application = applicationBeside(() => [server.url]);

mysqlCases(() => server);

describe("change capture", () => {
  binlogCases(() => server, application, {
    "JSON NULL": [
      "JSON_ARRAY(1.50, -12345678901234567890.0123456789, 0.5, 18446744073709551615, -70000, 70000, true)",
      "'[1e15, 1e14, 1.5e300, 1e-15, 1e-16, 1234567890123456.7, 12345678901234567890123, -0.0, 0.0, 0.1]'",
      "JSON_ARRAY(DATE '2026-03-04', TIME '-100:00:01.5', TIMESTAMP '2026-03-04 05:06:07.08', CAST(REPEAT('a', 114) AS BINARY))",
      "JSON_OBJECT('large', JSON_ARRAY(REPEAT('é', 40000), 70000, -5), 'x', JSON_OBJECT(), 'c', CONVERT(x'011f7f222f' USING utf8mb4))",
      "'null'",
    ],
  });

  test("hidden and virtual columns do not disturb the others, and a session's setting that hides rows is named", async () => {
    await server.sql(`CREATE TABLE odd (id INT PRIMARY KEY, twice INT AS (id * 2), j JSON, INDEX ((id + 1)),
      INDEX ((CAST(j->'$.a' AS UNSIGNED ARRAY)))); ALTER TABLE odd ADD w INT INVISIBLE`);
    const device = await startDevice();
    device.define("p", reading({ url: server.url, table: "odd", changes: true }));
    await runOrThrow(device);
    await server.sql(
      `INSERT INTO odd (id, j, w) VALUES (1, JSON_OBJECT('a', JSON_ARRAY(1), 'b', 0, 'c', REPEAT('a', 99)), 2); UPDATE odd SET w = 3`,
    );
    await runOrThrow(device);
    expect(await device.column("t.out", "w")).toEqual([null, "2", "3"]);
    for (const [name, value] of [
      ["binlog_transaction_compression", "ON"],
      ["binlog_row_value_options", "PARTIAL_JSON"],
    ]) {
      await server.sql(`SET ${name} = '${value}'; UPDATE odd SET j = JSON_SET(j, '$.b', ${name.length})`);
      await expect(runOrThrow(device)).rejects.toThrow(new RegExp(`source_gap.*${name}`));
      await runOrThrow(device, { reset: true });
    }
  });
});
