import fs from "node:fs";
import { expect, test } from "vitest";
import { joinHub } from "../../spoke/init.js";
import { commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";
import { startPostgres } from "../services/postgres.js";
import { icebergRows } from "../tables/fixture.js";
import { numbers, Plant, putPipeline, rowsOn, runOn, valuesOn } from "./fixture.js";

const [bad, good] = [[0, 1, 2, 4, 6, 7], numbers(0, 8)];

/** Two of its four runs have dropped the odd readings. Returns when the first of those began. */
async function spoil(plant) {
  plant.use();
  await plant.read("a.csv", 0, 2);
  const since = Date.now() + 1;
  plant.use("filter: n % 2 = 0");
  await plant.read("a.csv", 2, 4);
  await plant.read("b.csv", 4, 6);
  plant.use();
  await plant.read("b.csv", 6, 8);
  await plant.all.spoke.sync();
  return since;
}

test("no query sees both or neither while the artifacts come one by one, and compaction changes nothing", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const since = await spoil(plant);
  await commandJson(hub.dir, ["compact"]);
  const rerun = await plant.rerun(since);
  const [last] = fs.readdirSync(spoke.data("plant/pumps"), { recursive: true }).filter((name) => /rerun/.test(name));
  await spoke.start({
    priorities: [{ path: `plant/pumps/${last}`, priority: "low" }],
    links: [{ name: "thin", lowest_priority: "normal" }],
  });
  await plant.decide("accept", rerun);
  expect((await hub.call("GET", "/api/v1/reruns")).reruns).toMatchObject([{ state: "arriving", awaited: 1 }]);
  await commandJson(hub.dir, ["compact"]);
  expect(await valuesOn(hub)).toEqual(bad);

  const seen = new Set();
  let isDone = false;
  const watching = (async () => {
    while (!isDone) seen.add(String(await valuesOn(hub)));
  })();
  await spoke.start({ priorities: [] });
  await spoke.sync();
  for (const verb of ["undo", "accept", "undo", "accept"]) {
    await plant.decide(verb, rerun);
    await commandJson(hub.dir, ["compact"]);
    expect(await valuesOn(hub)).toEqual(verb === "undo" ? bad : good);
  }
  isDone = true;
  await watching;
  expect(seen).toEqual(new Set([String(bad), String(good)]));
  expect(await commandJson(hub.dir, ["verify"])).toMatchObject({ problems: [] });
});

test("rollups, tables that read_table fills and Iceberg follow a rerun and its undoing, with the state in PostgreSQL", async () => {
  const postgres = await startPostgres(testSite());
  const plant = await Plant.open({ hub: { system: { env: { HUBWARD_STATE_URL: await postgres.database() } } } });
  const { hub } = plant.all;
  const query = "SELECT time_bucket(INTERVAL 1 hour, time) AS time, sum(n) AS n FROM plant.pumps GROUP BY 1";
  const on = (table) => `on_arrival: ${table}\n`;
  putPipeline(
    hub,
    "hourly",
    [`rollup: { source: plant.pumps, table: plant.hourly, every: 1h, query: "${query}" }`],
    on("plant.pumps"),
  );
  putPipeline(hub, "copy", ["read_table: plant.pumps", "write: plant.copy"], on("plant.pumps"));
  putPipeline(hub, "single", ["read_table: plant.copy", "dedupe: { by: n }", "write: plant.single"], on("plant.copy"));
  const since = await spoil(plant);
  async function expectEverywhere(values) {
    const all = () => Promise.all(["hourly", "copy", "single"].map((name) => valuesOn(hub, `plant.${name}`)));
    await expect
      .poll(() => all().catch(String), { timeout: 60_000 })
      .toEqual([[values.reduce((a, b) => a + b)], values, values]);
    await expect
      .poll(async () => (await askHub(hub, "FROM plant.single")).completeness.gaps, { timeout: 30_000 })
      .toEqual([]);
    await hub.call("POST", "/api/v1/compact");
    expect((await icebergRows(hub.node, "plant/pumps", "SELECT n::INT FROM rows ORDER BY 1")).flat()).toEqual(values);
  }
  await expectEverywhere(bad);
  const rerun = await plant.rerun(since);
  await plant.all.spoke.sync();
  await runOn(hub, "copy");
  await expectEverywhere(bad);
  await plant.decide("accept", rerun);
  await expectEverywhere(good);
  await plant.decide("undo", rerun);
  await expectEverywhere(bad);
  expect((await hub.call("GET", "/api/v1/reruns")).reruns).toHaveLength(1);
});

test("a relay's verdicts reach the hub above", async () => {
  const plant = await Plant.open();
  const { hub: relay, site } = plant.all;
  const shore = await startHub(site, { id: "shore" });
  await relay.stop();
  await joinHub(relay.dir, relay.system, await shore.invite("hub", { relay: true }));
  await relay.start();
  const forwarded = () => relay.call("POST", "/api/v1/spoke-sync/run").then(() => valuesOn(shore));
  const rerun = await plant.rerun(await spoil(plant));
  await plant.all.spoke.sync();
  expect(await forwarded()).toEqual(bad);
  await plant.decide("accept", rerun);
  expect(await forwarded()).toEqual(good);
  await plant.decide("undo", rerun);
  expect(await forwarded()).toEqual(bad);
});

test("a rerun brings back no erased row, and its undoing no row that a person has retracted", async () => {
  const plant = await Plant.open();
  const { hub } = plant.all;
  const since = await spoil(plant);
  await commandJson(hub.dir, ["erase", "plant.pumps", "--where", "n = 4", "--reason", "asked", "--yes"]);
  const [[artifact]] = await rowsOn(hub, "SELECT _artifact FROM plant.pumps WHERE n = 2");
  await commandJson(hub.dir, ["retract", artifact]);
  const rerun = await plant.repair(since);
  await expect.poll(() => valuesOn(hub).catch(String), { timeout: 60_000 }).toEqual([0, 1, 2, 3, 5, 6, 7]);
  expect(await commandJson(hub.dir, ["retract", artifact, "--undo"])).toMatchObject({ rows: 0, reruns: [rerun.id] });
  await commandJson(hub.dir, ["retract", artifact]);
  await plant.decide("undo", rerun);
  expect(await valuesOn(hub)).toEqual([0, 1, 6, 7]);
});
