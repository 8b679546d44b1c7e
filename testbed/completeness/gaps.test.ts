import { expect, test } from "vitest";
import { askHub } from "../harness/sql.js";
import { count, pair, readings } from "./fixture.js";

test("held-back rows count only against the times that they touch, and are told as a person would", async () => {
  const { hub, spoke } = await pair({
    settings: {
      links: [{ name: "satellite", lowest_priority: "normal" }],
      priorities: [{ path: "**/held-*", priority: "low" }],
    },
  });
  spoke.put("plant/pumps/sent.parquet", await readings("2025-12-23 06:00", 10));
  spoke.put("plant/pumps/held-1.parquet", await readings("2025-12-24 06:00", 360));
  spoke.put("plant/pumps/held-2.parquet", await readings("2025-12-24 07:00", 3240));
  await spoke.sync();
  const { completeness } = await askHub(hub, count);
  expect(completeness.notices[0]).toContain(
    "ship-2 lacks 06:00–16:00 on 24 December 2025, 3,600 rows, held back by the satellite link's priority",
  );
  expect(completeness.gaps).toMatchObject([
    { kind: "missing", count: 2, rows: 3600, from: "2025-12-24T06:00:00.000Z", until: "2025-12-24T15:59:50.000Z" },
  ]);
  const missing = async (where: string) => (await askHub(hub, `${count} WHERE ${where}`)).completeness.missing;
  expect(await missing("time < '2025-12-24 06:00:00'")).toBe(0);
  expect(await missing("time < TIMESTAMPTZ '2025-12-24 06:00:00+00'")).toBe(0);
  expect(await missing("time < '2025-12-24 06:00:00.0005'")).toBe(1);
  expect(await missing("time <= '2025-12-24 06:00:00'")).toBe(1);
  expect(await missing("time BETWEEN '2025-12-24 12:00:00' AND '2025-12-24 12:01:00'")).toBe(1);
  expect(await missing("time >= '2025-12-24 15:59:50'")).toBe(1);
  expect(await missing("time >= '2025-12-24 15:59:50.001'")).toBe(0);
  expect(await missing("time < '2025-12-24' OR value = 1")).toBe(2);
  expect(await missing("_spoke = 'other'")).toBe(0);

  const listed = await askHub(hub, "SELECT rows::INT, min_time::VARCHAR, reason FROM hubward.gaps ORDER BY 2");
  expect(listed.data[0]).toEqual([360, "2025-12-24 06:00:00+00", "held back by the satellite link's priority"]);

  spoke.put("plant/pumps/held-3.parquet", "no footer, so no range");
  await spoke.sync();
  expect(await missing("time < '2020-01-01'")).toBe(1);
});

test("a query's time is found through dates, offsets, subqueries and CTEs, and never where that would change its rows", async () => {
  const { hub, spoke } = await pair({
    settings: {
      links: [{ name: "satellite", lowest_priority: "normal" }],
      priorities: [{ path: "**/held*", priority: "low" }],
    },
  });
  spoke.put("plant/pumps/22.parquet", await readings("2025-12-22 06:00", 1));
  spoke.put("plant/pumps/23.parquet", await readings("2025-12-23 23:59:40", 2));
  spoke.put("plant/pumps/held.parquet", await readings("2025-12-24 00:00", 360));
  await spoke.sync();
  const early = "time < '2025-12-23'";
  const cases = [
    ["plant.pumps WHERE time::DATE = '2025-12-23'", 2, true],
    ["plant.pumps WHERE time::DATE BETWEEN '2025-12-22 12:00' AND '2025-12-23'", 3, true],
    ["plant.pumps WHERE time::DATE > '2025-12-22' AND time::DATE < '2025-12-24'", 2, true],
    ["plant.pumps WHERE time::DATE < TIMESTAMP '2025-12-24 00:00:01'", 3, false],
    ["plant.pumps WHERE time::DATE > '2025-12-24'", 0, true],
    ["plant.pumps WHERE date_trunc('hour', time) = '2025-12-23 23:00'", 2, true],
    ["plant.pumps WHERE time < '2025-12-24 02:00:00+02'", 3, true],
    ["plant.pumps WHERE time < '2025-12-23 22:00:01-02'", 3, false],
    [`(FROM (SELECT time, value + 1 FROM plant.pumps)) AS p WHERE p.${early}`, 1, true],
    [`(WITH a AS (FROM plant.pumps) FROM a) WHERE ${early}`, 1, true],
    [`(WITH a AS (FROM plant.pumps) FROM a WHERE ${early} UNION ALL FROM a)`, 4, false],
    [`(WITH a(value, time) AS (SELECT time, time - INTERVAL 1 DAY FROM plant.pumps) FROM a) WHERE ${early}`, 3, false],
    [`(SELECT time - INTERVAL 1 DAY AS time, * FROM plant.pumps) WHERE ${early}`, 3, false],
    [`(SELECT * REPLACE (time - INTERVAL 1 DAY AS time) FROM plant.pumps) WHERE ${early}`, 3, false],
    [`(SELECT unnest({time: time - INTERVAL 1 DAY}), * FROM plant.pumps) WHERE ${early}`, 3, false],
    [`(SELECT time, count(*) OVER () AS n FROM plant.pumps) WHERE ${early} AND n = 3`, 1, false],
    [`(FROM plant.pumps ORDER BY time DESC LIMIT 2) WHERE ${early}`, 0, false],
    [`(FROM plant.pumps QUALIFY time = max(time) OVER ()) WHERE ${early}`, 0, false],
  ];
  for (const [from, rows, complete] of cases) {
    expect(await askHub(hub, `SELECT count(*)::INT FROM ${from}`), from).toMatchObject({ data: [[rows]], complete });
  }
});
