import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, type TestHub } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { askHub, parquet } from "../harness/sql.js";

const readings = (start: string, value: number) =>
  parquet(`SELECT TIMESTAMPTZ '${start}' + to_minutes(range * 30) AS time, ${value}::BIGINT AS value FROM range(4)`);

const rollup = (every: string, bucket = every) => `
steps:
  - rollup:
      source: plant.pumps
      every: ${every}
      query: SELECT time_bucket(INTERVAL '${bucket}', time) AS time, _spoke, sum(value) AS total FROM plant.pumps GROUP BY ALL;
      table: plant.totals
`;

async function setUp(options = {}) {
  const site = testSite();
  const hub = await startHub(site, options);
  const spoke = await startSpoke(site, hub, "ship");
  const define = (name: string, text: string) => fs.writeFileSync(`${hub.dir}/pipelines/${name}.yaml`, text);
  const run = (name: string) =>
    hub.call<Record<string, unknown>>("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
  const ship = async (name: string, bytes: Buffer) => {
    spoke.put(`plant/pumps/${name}.parquet`, bytes);
    await spoke.sync();
  };
  return { hub, define, run, ship };
}

const totals = async (hub: TestHub) =>
  (await askHub(hub, "SELECT time, _spoke__source, total FROM plant.totals ORDER BY ALL")).data;
const fromScratch = async (hub: TestHub, bucket = "1h") =>
  (
    await askHub(
      hub,
      `SELECT time_bucket(INTERVAL '${bucket}', time), _spoke, sum(value) FROM plant.pumps GROUP BY ALL ORDER BY ALL`,
    )
  ).data;

test("a rollup follows late data and retractions, and computes only the intervals that they touch", async () => {
  const { hub, define, run, ship } = await setUp();
  define("totals", rollup("1h"));
  await ship("today", await readings("2026-03-01 23:00", 1));
  await ship("morning", await readings("2026-03-01 08:00", 2));
  expect(await run("totals")).toMatchObject({ status: "succeeded" });
  expect(await totals(hub)).toEqual(await fromScratch(hub));

  await ship("late", await readings("2026-03-01 09:30", 100));
  await ship("older", await readings("2026-02-01 00:00", 7));
  const expected = await fromScratch(hub);
  // An interval that nothing touched is not read again, so the run does not need this file.
  const untouched = hub.data("ship/plant/pumps/today.parquet");
  fs.renameSync(untouched, `${untouched}.away`);
  expect(await run("totals")).toMatchObject({ status: "succeeded" });
  fs.renameSync(`${untouched}.away`, untouched);
  expect(await totals(hub)).toEqual(expected);
  expect(expected).toContainEqual(["2026-03-01T09:00:00Z", "ship", 104]);

  await hub.call("POST", "/api/v1/compact");
  await hub.call("POST", "/api/v1/retract", { target: "ship/plant/pumps/older.parquet" });
  await run("totals");
  expect(await totals(hub)).toEqual(await fromScratch(hub));
  expect(await totals(hub)).toHaveLength(expected.length - 2);

  define("totals", rollup("7d"));
  expect((await run("totals")).error).toBeUndefined();
  expect(await totals(hub)).toEqual(await fromScratch(hub, "7d"));
  define("totals", rollup("1h", "7d"));
  expect(await run("totals")).toMatchObject({
    status: "failed",
    error: { message: expect.stringContaining("outside the interval") },
  });
});

test("on_arrival runs a pipeline over new rows, each once, whether or not they have been merged", async () => {
  const { hub, define, ship } = await setUp();
  await ship("1", await readings("2026-03-01", 1));
  await ship("2", await readings("2026-03-02", 2));
  await hub.call("POST", "/api/v1/compact");
  define("copy", "on_arrival: plant.*\nsteps:\n  - read_table: plant.pumps\n  - write: copies.pumps\n");
  const copied = async (sum: number) => (await askHub(hub, "SELECT sum(value) FROM copies.pumps")).data?.[0][0] >= sum;
  await eventually("the first run", () => copied(12));
  await ship("3", await readings("2026-03-03", 10));
  await eventually("the second run", () => copied(52));
  const rows = await askHub(
    hub,
    "SELECT _spoke, _spoke__source, count(*), count(DISTINCT _artifact__source) FROM copies.pumps GROUP BY ALL",
  );
  expect(rows.data).toEqual([["hub", "ship", 12, 3]]);
});

test("what a failed on_arrival run left is read an hour later, though nothing more arrives", async () => {
  const clock = new SkippingClock();
  const { hub, define, ship } = await setUp({ system: { clock } });
  await ship("1", await readings("2026-03-01", 1));
  await askHub(hub, "SELECT count(*) FROM plant.pumps");
  const file = hub.data("ship/plant/pumps/1.parquet");
  fs.renameSync(file, `${file}.away`);
  define("copy", "on_arrival: plant.*\nretries: 0\nsteps:\n  - read_table: plant.pumps\n  - write: copies.pumps\n");
  const hasEnded = async (status: string) =>
    (await hub.call<{ runs: [] }>("GET", `/api/v1/runs?status=${status}`)).runs.length > 0;
  await eventually("the failure", () => hasEnded("failed"));
  fs.renameSync(`${file}.away`, file);
  clock.skip(3_600_000);
  await eventually("the second run", () => hasEnded("succeeded"));
  expect((await askHub(hub, "SELECT sum(value) FROM copies.pumps")).data).toEqual([[4]]);
});

test("the sql step feeds a query's rows to other steps, and fails with its query", async () => {
  const { hub, define, run, ship } = await setUp();
  await ship("1", await readings("2026-03-01", 1));
  const pipeline = (sql: string) => `steps:\n  - sql: ${sql}\n  - filter: n > 9007199254740992\n  - write: out.big\n`;
  define("big", pipeline("SELECT time, value + 9007199254740992 AS n FROM plant.pumps, range(3000)"));
  expect(await run("big")).toMatchObject({ status: "succeeded" });
  const count = "SELECT count(*), min(n)::VARCHAR FROM out.big";
  expect((await askHub(hub, count)).data).toEqual([[12_000, "9007199254740993"]]);
  define(
    "big",
    pipeline(
      "SELECT CASE WHEN range < 2000000 THEN 9007199254740999 ELSE error('too far') END AS n FROM range(2100000)",
    ),
  );
  expect(await run("big")).toMatchObject({ status: "failed", error: { message: expect.stringContaining("too far") } });
  expect((await askHub(hub, count)).data).toEqual([[12_000, "9007199254740993"]]);
});
