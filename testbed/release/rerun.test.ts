import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { builds } from "./build.js";
import { RealHub } from "./nodes.js";

const pipeline = (filter) => `steps:\n  - read_files: logs/*.csv\n  - filter: ${filter}\n  - write: plant.pumps\n`;
const values = async (hub) => (await hub.rows("SELECT n::INT FROM plant.pumps ORDER BY 1")).flat();

test("under a 0.1.0 hub a spoke starts no rerun, and what it ran as 0.1.0 is named as left", async () => {
  const hub = await RealHub.start(testSite(), builds.released);
  const spoke = await hub.addSpoke(builds.released, "ship");
  spoke.put("pipelines/pumps.yaml", pipeline("n % 2 = 0"));
  spoke.put("logs/a.csv", "n\n0\n1\n");
  await spoke.run("run", "pumps");
  await spoke.upgrade();
  spoke.put("logs/b.csv", "n\n2\n3\n");
  await spoke.run("run", "pumps");
  spoke.put("pipelines/pumps.yaml", pipeline("n >= 0"));
  const broken = spoke.put("pipelines/broken.yaml", pipeline("nothing > 0").replace("pumps", "broken"));
  await spoke.try("run", "broken");
  fs.rmSync(broken);
  await spoke.run("sync");
  expect((await spoke.try("rerun", "pumps", "--since", "2020-01-01")).stderr).toContain("hub_too_old");
  expect(await values(hub)).toEqual([0, 2]);
  expect(await hub.run("verify")).toMatchObject({ problems: [] });

  await hub.call("POST", "/api/v1/alerts/check");
  await hub.upgrade();
  await spoke.run("sync");
  const rerun = await spoke.run("rerun", "pumps", "--since", "2020-01-01");
  expect(rerun).toMatchObject({ runs: 1, left: [{ reason: expect.stringContaining("no note") }] });
  await spoke.run("sync");
  await hub.run("reruns", "accept", rerun.id);
  expect(await values(hub)).toEqual([0, 2, 3]);
  await hub.call("POST", "/api/v1/alerts/check");
  expect(await hub.call("GET", "/api/v1/fleet/ship")).toMatchObject({ health: "healthy" });
});
