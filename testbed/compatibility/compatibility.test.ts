import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { hubRole } from "../../hub/role.js";
import { ackFrom, importFrom } from "../courier/fixture.js";
import { askHub } from "../engine/fixture.js";
import { testSite } from "../harness/fixture.js";
import { openSpoke, TestHub } from "../harness/nodes.js";
import { coverage } from "../recovery/fixture.js";

const fixtures = fs.readdirSync(import.meta.dirname).filter((name) => name.endsWith(".tar.gz"));

test.for(fixtures)("the hub, the spoke and the bundles in %s open whole", async (name) => {
  const site = testSite();
  execFileSync("tar", ["--no-same-owner", "-xzf", path.join(import.meta.dirname, name), "-C", site.root]);
  const settings = { "bundles.allowed_dirs": [site.path("drive")], "discovery.settle": "0s" };
  const hub = new TestHub(hubRole, site.path("hub"), { mode: "daemon" });
  site.onClose(() => hub.stop());
  await hub.start({ "bundles.allowed_dirs": [site.path("drive")], listen: "127.0.0.1:0" });
  const spoke = await openSpoke(site, site.path("spoke"), { settings: { ...settings, "hub.url": hub.url } });
  const sum = async () => (await askHub(hub, "SELECT sum(n) FROM plant.pumps")).data[0][0];

  for (const node of [hub, spoke]) expect(await node.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
  expect(await sum()).toBe(7);
  await importFrom(hub, site.path("drive"));
  expect(await sum()).toBe(31);
  expect(await ackFrom(spoke, site.path("drive"))).toMatchObject({ synced: 2 });
  fs.appendFileSync(site.path("spoke/pumps.csv"), "128\n");
  await spoke.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  await spoke.sync();
  expect(await sum()).toBe(255);
  expect(await coverage(hub, "spoke")).toMatchObject({
    missing: 0,
    lost: 0,
    conflicts: 1,
    forks: 0,
    unseen_entries: 0,
  });
  expect(await spoke.status()).toMatchObject({ deployed: [{ name: "rules", version: 1 }] });
  expect(await hub.call("GET", "/iceberg/v1/namespaces/plant/tables/pumps")).toHaveProperty(
    "metadata.current-snapshot-id",
  );
});
