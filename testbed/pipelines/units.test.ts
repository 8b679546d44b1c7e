import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";

test("DESCRIBE shows units through steps that keep the values, after compaction, and all where files differ", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  const steps = [
    { read_files: { glob: site.path("*.csv"), units: { speed: "it's m/s" } } },
    { filter: "air > 0" },
    { rename: { flow: "inflow" } },
    { derive: { load: "load * 1000" } },
    { write: "plant.pumps" },
  ];
  fs.writeFileSync(`${spoke.dir}/pipelines/p.yaml`, JSON.stringify({ steps }));
  const deliver = async (name, unit) => {
    const rows = "2026-02-17 09:00,1,2,3,4\n2026-02-17 09:01,-1,2,3,4\n";
    fs.writeFileSync(site.path(name), `time,air,flow,load,speed\n,${unit},l/min,kW,\n${rows}`);
    await spoke.call("POST", "/api/v1/pipelines/p/runs", { wait: true });
    await spoke.sync();
  };
  const units = async () =>
    Object.fromEntries(
      (await askHub(hub, "SELECT column_name, extra FROM (DESCRIBE plant.pumps) WHERE extra NOT NULL")).data,
    );

  await deliver("a.csv", "°C");
  expect(await units()).toEqual({ air: "°C", inflow: "l/min", speed: "it's m/s" });
  const again = [{ read_table: "plant.pumps" }, { write: "plant.copy" }];
  fs.writeFileSync(`${hub.dir}/pipelines/copy.yaml`, JSON.stringify({ steps: again }));
  await hub.call("POST", "/api/v1/pipelines/copy/runs", { wait: true });
  expect((await askHub(hub, "DESCRIBE plant.copy")).data[1][5]).toBe("°C");
  await deliver("b.csv", "°F");
  await hub.call("POST", "/api/v1/compact", { table: "plant.pumps" });
  expect(await hub.node.db.selectFrom("catalog_files").select("tier").where("spoke_id", "=", "ship").execute()).toEqual(
    [{ tier: 1 }],
  );
  expect(await units()).toEqual({ air: "°C | °F", inflow: "l/min", speed: "it's m/s" });
  expect((await askHub(hub, "DESCRIBE plant.pumps")).data[1]).toEqual(["air", "BIGINT", "YES", null, null, "°C | °F"]);
});
