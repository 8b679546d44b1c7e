import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ackFrom, exportTo, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { numbers, Plant, putPipeline, runOn, valuesOn } from "./fixture.js";

const reruns = async (hub) => (await hub.call("GET", "/api/v1/reruns")).reruns;

test("by drive, one order replaces what a bad version read, also where it wrote nothing, once and reversibly", async () => {
  const plant = await Plant.open();
  const { hub, spoke, site, drive } = plant.all;
  await spoke.start({ "deploy.dirs": [site.path("logs")] });
  const deploy = (more) => hub.call("POST", "/api/v1/deploys", { name: "pumps", labels: {}, ...more });
  const text = (filter) => `steps:\n  - ${plant.source}\n  - filter: ${filter}\n  - write: plant.pumps\n`;
  plant.log("a.csv", 0, 0);
  await deploy({ text: text("n >= 0") });
  await spoke.sync();
  await plant.read("a.csv", 0, 2);
  await deploy({ text: text("n = 3") });
  await spoke.sync();
  await plant.read("a.csv", 2, 4);
  await plant.read("b.csv", 4, 6);
  await spoke.start({ "sync.enabled": false });

  await deploy({ version: 1 });
  expect(await command(hub.dir, ["rerun", "pumps", "--of-version", "7", "--all"])).toMatchObject({
    stderr: expect.stringContaining("No version 7"),
  });
  const { id } = await commandJson(hub.dir, ["rerun", "pumps", "--of-version", "2", "--spoke", "ship"]);
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  fs.cpSync(drive(), drive("copy"), { recursive: true });
  expect(await valuesOn(hub)).toEqual([0, 1, 3]);
  await ackFrom(spoke, drive());
  await spoke.start();
  await ackFrom(spoke, drive("copy"));
  await plant.read("b.csv", 6, 7);
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  expect(await valuesOn(hub)).toEqual(numbers(0, 7));
  expect(await reruns(hub)).toMatchObject([{ id, state: "applied", version: 3, runs: 2, rows: 4, replaces_rows: 1 }]);
  expect((await hub.call("GET", "/api/v1/deploys")).rollouts).toContainEqual(
    expect.objectContaining({ kind: "rerun", state: "applied", detail: "Read 2 runs again, which gave 4 rows." }),
  );
  expect((await command(hub.dir, ["reruns", "undo", id.slice(0, 6)])).stdout).toMatch(/ship +pumps +version 2 +undone/);
  expect(await valuesOn(hub)).toEqual([0, 1, 3, 6]);
});

test("a device's own pipeline is rerun from shore only with its leave, and its own rerun waits for an admin", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  plant.use("filter: n = 1");
  await plant.read("a.csv", 0, 3);
  plant.use();
  await hub.call("POST", "/api/v1/reruns", { pipeline: "pumps", since: 0, labels: {} });
  await spoke.sync();
  const { id } = await commandJson(spoke.dir, ["rerun", "pumps", "--since", "2020-01-01"]);
  await spoke.sync();
  expect(await reruns(hub)).toMatchObject([
    { id, state: "proposed", rows: 3, replaces_rows: 1 },
    { state: "failed", error: expect.stringContaining("add rerun to deploy.allow") },
  ]);
  expect(await valuesOn(hub)).toEqual([1]);
  await commandJson(hub.dir, ["reruns", "accept", id]);
  expect(await valuesOn(hub)).toEqual([0, 1, 2]);
  await commandJson(spoke.dir, ["rerun", "pumps", "--since", "2020-01-01"]);
  await spoke.sync();
  expect((await reruns(hub)).slice(0, 2)).toMatchObject([{ replaces_rows: 3 }, { id, replaces_rows: 1 }]);
});

test("a rerun names a table that it only takes rows from", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  putPipeline(spoke, "pumps", [plant.source, "write: data.pumps"]);
  await plant.read("a.csv", 0, 3);
  plant.use();
  await plant.rerun();
  await spoke.sync();
  expect(await reruns(hub)).toMatchObject([
    { state: "proposed", tables: ["plant.pumps"], only_losing: ["data.pumps"] },
  ]);
  expect((await command(hub.dir, ["reruns"])).stdout).toContain("It takes old rows out of data.pumps, and puts no new");
});

test("a spoke recovers when its failing pipeline is deleted", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const health = async () => {
    await spoke.sync();
    await hub.call("POST", "/api/v1/alerts/check");
    return (await hub.call("GET", "/api/v1/fleet/ship")).health;
  };
  plant.use("filter: nothing > 0");
  plant.log("a.csv", 0, 1);
  await expect(runOn(spoke)).rejects.toThrow("no column");
  expect(await health()).toBe("failing");
  fs.rmSync(path.join(spoke.dir, "pipelines", "pumps.yaml"));
  expect(await health()).toBe("healthy");
  expect(await spoke.status()).toMatchObject({ healthy: true });
});
