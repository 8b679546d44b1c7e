import fs from "node:fs";
import { expect, test } from "vitest";
import { askHub } from "../harness/sql.js";
import { count, health, pair, readings } from "./fixture.js";

const settings = {
  links: [{ name: "satellite", lowest_priority: "normal" }],
  priorities: [{ path: "**/held-*", priority: "low" }],
};
const mapOf = (hub, table) => hub.call("GET", `/api/v1/coverage?table=${table}&range=all`);
const marked = ({ axis, spokes }, kind) =>
  spokes.flatMap(({ slots }) =>
    slots.flatMap((slot, at) =>
      slot[kind] > 0 ? new Date(axis.from + at * axis.step).toISOString().slice(5, 16) : [],
    ),
  );

test("the map marks held-back rows at their own time, and each slot says what a query of it says", async () => {
  const { hub, spoke } = await pair({ settings });
  spoke.put("plant/pumps/sent.parquet", await readings("2025-12-24 00:00", 360));
  spoke.put("plant/pumps/held-1.parquet", await readings("2025-12-24 06:00", 240));
  spoke.put("plant/pumps/held-2.parquet", await readings("2025-12-24 15:00", 60));
  await spoke.sync();
  const map = await mapOf(hub, "plant.pumps");
  expect(marked(map, "missing")).toEqual(["12-24T06:00", "12-24T06:20", "12-24T15:00"]);
  const { from, step } = map.axis;
  for (const [at, slot] of map.spokes[0].slots.entries()) {
    const where = `time >= epoch_ms(${from + at * step}) AND time < epoch_ms(${from + (at + 1) * step})`;
    expect((await askHub(hub, `${count} WHERE ${where}`)).completeness.missing).toBe(slot.missing);
  }
  const span = `from=${Date.parse("2025-12-24T06:20Z")}&to=${Date.parse("2025-12-24T06:40Z")}`;
  expect((await hub.call("GET", `/api/v1/fleet/ship-2/gaps?${span}`)).gaps).toMatchObject([
    { path: "plant/pumps/held-1.parquet" },
  ]);

  const query = "SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, count(*) AS n FROM plant.pumps GROUP BY ALL";
  const steps = [{ rollup: { source: "plant.pumps", table: "plant.hourly", every: "1h", query } }];
  fs.writeFileSync(`${hub.dir}/pipelines/hourly.yaml`, JSON.stringify({ steps }));
  await hub.call("POST", "/api/v1/pipelines/hourly/runs", { wait: true });
  spoke.put("plant/pumps/late.parquet", await readings("2025-12-24 09:30", 1));
  await spoke.sync();
  const derived = await mapOf(hub, "plant.hourly");
  const hour = (at) => ["00", "20", "40"].map((minute) => `12-24T${at}:${minute}`);
  expect([marked(derived, "missing"), marked(derived, "behind")]).toEqual([[...hour("06"), ...hour("15")], hour("09")]);
});

test("the map and health agree with a query about a truncated file, and the map about a gap of unknown time", async () => {
  const { hub, spoke } = await pair({ settings });
  const whole = await readings("2025-12-24 00:00", 360);
  spoke.put("plant/pumps/sent.parquet", whole);
  spoke.put("plant/pumps/cut.parquet", whole.subarray(0, 500));
  spoke.put("plant/pumps/2025/12/24/07/held-1.parquet", "no footer, so no range");
  await spoke.sync();
  const map = await mapOf(hub, "plant.pumps");
  const { notices } = (await askHub(hub, count)).completeness;
  expect(map).toMatchObject({ complete: false, notices, spokes: [{ unreadable: 1, missing: 1, any_time: true }] });
  expect(marked(map, "missing")).toHaveLength(1);
  expect((await health(hub)).conditions).toMatchObject([
    { kind: "gap", message: "1 file unreadable" },
    { kind: "held_back" },
  ]);
});
