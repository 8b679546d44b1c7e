import fs from "node:fs";
import { expect, test } from "vitest";
import { pair, readings, write } from "../completeness/fixture.js";
import { commandJson } from "../harness/commands.js";

const ask = async (spoke, sql, more = {}) => (await spoke.fetch("POST", "/api/v1/query", { sql, ...more })).json();
const sum = "SELECT count(*), sum(value) FROM plant.pumps";

test("a spoke answers offline from its files and its buffer, makes no artifact for it, and agrees with the hub", async () => {
  const { hub, spoke } = await pair();
  await hub.stop();
  spoke.put("Plant/Pumps/a.parquet", await readings("2025-12-24 05:00", 60));
  await write(spoke, "pumps", 4);
  await write(spoke, "tanks", 2);
  expect(await ask(spoke, sum)).toMatchObject({ data: [[64, 1776]], complete: true });
  expect((await ask(spoke, `${sum} WHERE time >= '2025-12-24 05:05'`)).data).toEqual([[30, 1335]]);
  expect((await ask(spoke, `${sum} WHERE time >= '2030-01-01'`)).data).toEqual([[0, null]]);
  const listed = await ask(spoke, "SHOW TABLES");
  expect(listed.data.map(([, name, , , rows]) => [name.toLowerCase(), rows])).toEqual([
    ["pumps", 64],
    ["tanks", 2],
  ]);
  expect((await spoke.call("GET", "/api/v1/spoke-sync/ledger")).entries).toHaveLength(1);
  for (const [sql, code] of [
    ["FROM plant.none", "unknown_table"],
    ["FROM read_text('secrets.yaml')", "sql_not_allowed"],
  ])
    expect((await ask(spoke, sql)).code).toBe(code);

  await hub.start();
  await spoke.sync();
  const all = "SELECT time, value, _spoke FROM plant.pumps ORDER BY time";
  expect((await commandJson(spoke.dir, ["query", all])).data).toEqual((await ask(hub, all)).data);
});

test("a spoke names what it has deleted or cannot read, where the query's time touches it", async () => {
  const { spoke } = await pair();
  const old = spoke.put("plant/pumps/old.parquet", await readings("2025-12-24 05:00", 60));
  spoke.put("plant/pumps/new.parquet", await readings("2025-12-25 05:00", 30));
  await spoke.sync();
  fs.rmSync(old);
  const whole = await ask(spoke, sum);
  expect(whole).toMatchObject({ data: [[30, 435]], complete: false });
  expect(whole.completeness.notices[0]).toContain(
    "ship-2 has deleted 60 rows of plant.pumps from 05:00–05:10 on 24 December",
  );
  expect((await ask(spoke, sum, { require_complete: true })).code).toBe("incomplete");
  const recent = `${sum} WHERE time >= '2025-12-25'`;
  expect(await ask(spoke, recent, { through: "1s" })).toMatchObject({ complete: true });
  spoke.put("plant/pumps/bad.parquet", "not Parquet");
  expect(await ask(spoke, recent)).toMatchObject({ data: [[30, 435]], completeness: { unreadable: 1 } });
});

test("a token on a spoke keeps to its databases", async () => {
  const { spoke } = await pair();
  await write(spoke, "pumps", 4);
  const { token } = await spoke.call("POST", "/api/v1/tokens", { name: "crew", level: "read", databases: ["deck"] });
  const headers = { authorization: `Bearer ${token}` };
  const as = async (sql) =>
    (
      await spoke.node.api.app.request("/api/v1/query", { method: "POST", headers, body: JSON.stringify({ sql }) }, {})
    ).json();
  expect((await as(sum)).code).toBe("out_of_scope");
  expect((await as("SHOW TABLES")).data).toEqual([]);
});
