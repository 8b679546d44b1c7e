import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { fleet } from "../courier/fixture.js";
import { eventually } from "../harness/processes.js";
import { askHub, parquet } from "../harness/sql.js";
import { putPipeline, runOn } from "../reruns/fixture.js";

/** A rollup of two days, whose first day's file has rotted. */
async function withDamage(settings = {}) {
  const { hub, spoke } = await fleet({ hub: { settings } });
  const query = "SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, sum(n)::INT AS n FROM plant.pumps GROUP BY ALL";
  const step = `rollup: ${JSON.stringify({ source: "plant.pumps", every: "1h", query, table: "plant.hourly" })}`;
  putPipeline(hub, "hourly", [step]);
  const add = async (time, n) => {
    spoke.put(`plant/pumps/${n}.parquet`, await parquet(`SELECT TIMESTAMPTZ '${time}Z' AS time, ${n} AS n`));
    await spoke.sync();
  };
  await add("2020-01-01 10:00:00", 1);
  await add("2020-01-02 10:00:00", 2);
  await runOn(hub, "hourly");
  const [[artifact]] = (await askHub(hub, "SELECT _artifact FROM plant.hourly ORDER BY time")).data;
  fs.truncateSync(hub.data(artifact), 20);
  const sums = () => askHub(hub, "SELECT n FROM plant.hourly ORDER BY time");
  return { hub, step, add, sums, artifact, scrub: () => hub.call("POST", "/api/v1/verify", { repair: true }) };
}

test("a rollup computes a damaged day again, and is then complete", async () => {
  const { hub, sums, scrub } = await withDamage();
  await scrub();
  expect(await sums()).toMatchObject({ data: [[2]], complete: false });
  await runOn(hub, "hourly");
  expect(await sums()).toMatchObject({ data: [[1], [2]], complete: true });
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
});

test("a late row loses none of its day's others to damage that nobody has noticed", async () => {
  const { hub, add, sums } = await withDamage();
  await add("2020-01-01 12:00:00", 3);
  await expect(runOn(hub, "hourly")).rejects.toThrow("cannot be read");
  await runOn(hub, "hourly");
  expect(await sums()).toMatchObject({ data: [[1], [3], [2]], complete: true });
});

test("a damaged day whose source has expired is named until it is given up", async () => {
  const { hub, add, sums, scrub, artifact } = await withDamage({ "retention.tables": { "plant.pumps": "30d" } });
  await hub.call("POST", "/api/v1/expire", {});
  await scrub();
  await runOn(hub, "hourly");
  expect(await sums()).toMatchObject({ data: [[2]], complete: false });
  await add("2020-01-01 12:00:00", 3);
  await expect(runOn(hub, "hourly")).rejects.toThrow("have expired");
  await hub.call("POST", "/api/v1/retract", { target: artifact });
  await runOn(hub, "hourly");
  expect((await sums()).data).toEqual([[3], [2]]);
});

test("a damaged day that cannot be computed again starts no run at each tick", async () => {
  const { hub, step, add, scrub } = await withDamage({ "retention.tables": { "plant.pumps": "30d" } });
  await hub.call("POST", "/api/v1/expire", {});
  await scrub();
  await add(`${new Date().toISOString().slice(0, 10)} 00:00:00`, 3);
  putPipeline(hub, "hourly", [step], "every: 100ms\n");
  await hub.start();
  const ticks = async () => (await hub.call("GET", "/api/v1/runs")).runs.filter((run) => run.trigger === "schedule");
  await eventually("a run for the new row", async () => (await ticks()).some((run) => run.status === "succeeded"));
  await setTimeout(1000);
  expect(await ticks()).toHaveLength(1);
});
