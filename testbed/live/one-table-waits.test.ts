import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { command } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";
import { textRows } from "./fixture.js";

const write = (target, db, body) =>
  target.node.api.app.request(`/write?db=${db}`, { method: "POST", body }, { local: true });

test("a folder that cannot take a spoke's files holds back only those, also across a restart", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  // Through a link, so that the plain file is not shipped itself.
  fs.symlinkSync(path.join(spoke.dir, "hubward.yaml"), spoke.data("logs"));
  for (const db of ["logs", "plant"]) await write(spoke, db, "t v=1 1");
  await spoke.sync();
  expect(await textRows(hub, "SELECT count(*) FROM plant.t")).toEqual([["1"]]);
  expect((await askHub(hub, "FROM logs.t")).message).toContain("declared but not received");

  await spoke.stop();
  expect((await command(spoke.dir, ["status"])).stdout).toMatch(
    /Cannot move new files into data\/logs\/t\/: .* Make it a folder/,
  );
  expect((await command(spoke.dir, ["sync"])).code).not.toBe(0);
  fs.rmSync(spoke.data("logs"));
  expect(await (await spoke.start()).sync()).toMatchObject({ failed: 0, sent: 1 });
  expect(await spoke.status()).toMatchObject({ set_aside: [] });
  expect(await askHub(hub, "FROM logs.t")).toMatchObject({ row_count: 1, complete: true });
});

test("a field called _nanos is kept beside the last digits of the time", async () => {
  const hub = await startHub(testSite());
  await write(hub, "db", "n _nanos=7i 1600000000000000005\nn _nanos=8i 1600000001000000000");
  await hub.start();
  expect(await textRows(hub, "SELECT _nanos, _nanos_original FROM db.n ORDER BY time")).toEqual([
    ["5", "7"],
    ["0", "8"],
  ]);
});
