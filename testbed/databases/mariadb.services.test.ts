import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Site } from "../harness/site.js";
import { startDevice } from "../pipelines/fixture.js";
import { type MysqlServer, startMariadb } from "../services/mysql.js";
import { applicationBeside } from "./application.js";
import { binlogCases } from "./binlog-cases.js";
import { reading, runOrThrow } from "./cases.js";
import { mysqlCases } from "./mysql-cases.js";

const site = new Site();
let server: MysqlServer;
beforeAll(async () => {
  server = await startMariadb(site);
});
afterAll(() => site.close());
const application = applicationBeside(() => [server.url]);

mysqlCases(() => server);

describe("change capture", () => {
  binlogCases(() => server, application, {
    UUID: ["'123e4567-e89b-12d3-a456-426614174000'", "'123e4567-e89b-42d3-a456-426614170000'"],
    INET6: ["'1:0:2:3:4:5:6:7'", "'::ffff:1.2.3.4'", "'1::'"],
    "TEXT COMPRESSED": ["REPEAT('é', 500)"],
    "VARCHAR(200) COMPRESSED CHARACTER SET latin1": ["REPEAT('é', 150)"],
  });

  test("hidden and virtual columns and compressed events do not disturb the others", async () => {
    await server.sql(`CREATE TABLE odd (id INT PRIMARY KEY, twice INT AS (id * 2), v TEXT UNIQUE, w INT INVISIBLE)`);
    const device = await startDevice();
    device.define("p", reading({ url: server.url, table: "odd", changes: true }));
    await runOrThrow(device);
    await server.sql(`SET GLOBAL log_bin_compress = ON; INSERT INTO odd (id, v, w) VALUES (1, REPEAT('a', 999), 2);
      SET GLOBAL log_bin_compress = OFF`);
    await runOrThrow(device);
    const row = (await device.rows("t.out"))[1];
    expect(row).toMatchObject({ _op: "insert", id: "1", v: "a".repeat(999), w: "2" });
    expect(row).not.toHaveProperty("twice");
  });
});
