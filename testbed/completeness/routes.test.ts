import fs from "node:fs";
import { expect, test } from "vitest";
import { joinHub } from "../../spoke/init.js";
import { exportTo, fleet, importFrom } from "../courier/fixture.js";
import { command } from "../harness/commands.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";
import { contact, count, moment, pair, readings, through, write } from "./fixture.js";

test("a drive vouches for the moment when it was written, however late it arrives", async () => {
  const { hub, spoke, drive } = await fleet();
  await write(spoke, "pumps", 3);
  const before = await moment();
  await exportTo(spoke, drive());
  const after = await moment();
  await importFrom(hub, drive());
  expect(await through(hub, before)).toMatchObject({ data: [[3]], completeness: { judged_by_contact: 0 } });
  expect((await through(hub, after)).code).toBe("incomplete");
});

test("what a relay holds back counts against its table and time, and its spokes' holds reach the hub above", async () => {
  const { site, hub: shore, spoke: direct } = await pair();
  const relay = await startHub(site, { id: "vessel" });
  await joinHub(relay.dir, relay.system, await shore.invite("vessel", { relay: true }));
  await relay.stop();
  const file = site.path("vessel", "upstream", "hubward.yaml");
  fs.appendFileSync(file, "\nlinks: [{ name: satellite, lowest_priority: normal }]\n");
  await relay.start();
  const settings = { priorities: [{ path: "**/held.parquet", priority: "low" }] };
  const engine = await startSpoke(site, relay, "engine", { settings });
  engine.put("plant/pumps/sent.parquet", await readings("2025-12-23 06:00", 10));
  engine.put("plant/pumps/held.parquet", await readings("2025-12-24 06:00", 360));
  await write(engine, "tanks", 1);
  await engine.sync();
  await write(engine, "tanks", 7);
  const at = await moment();
  await contact(engine);
  await direct.sync();
  await relay.call("POST", "/api/v1/spoke-sync/run");

  const refused = await askHub(shore, count, { require_complete: true });
  expect(refused.message).toContain(
    "engine lacks 06:00–07:00 on 24 December 2025, 360 rows, held back by the vessel relay's satellite link's priority",
  );
  expect(await through(shore, at, `${count} WHERE time < '2025-12-24'`)).toMatchObject({ data: [[10]] });
  expect((await askHub(shore, "FROM plant.tanks")).complete).toBe(true);
  expect((await through(shore, at, "FROM plant.tanks")).message).toContain("7 rows in its write buffer");
});

test("a relay vouches for nothing while it has a spoke that the hub above has not been told of", async () => {
  const { site, hub: shore, spoke: direct } = await pair();
  const relay = await startHub(site, { id: "vessel" });
  await joinHub(relay.dir, relay.system, await shore.invite("vessel", { relay: true }));
  const [engine, idle] = [await startSpoke(site, relay, "engine"), await startSpoke(site, relay, "idle")];
  await write(direct, "pumps", 1);
  await write(engine, "pumps", 2);
  const at = await moment();
  await direct.sync();
  await relay.call("POST", "/api/v1/spoke-sync/run");
  expect((await through(shore, at)).message).toContain(
    "nothing has been passed on yet from its spoke engine and 1 more",
  );
  for (const time of [at, "2020-01-01"])
    expect((await through(shore, time, `${count} WHERE _spoke = 'engine'`)).silent).toMatchObject([
      { spoke: "engine" },
    ]);
  for (const spoke of [engine, idle]) await spoke.sync();
  await relay.call("POST", "/api/v1/spoke-sync/run");
  expect(await through(shore, at)).toMatchObject({ data: [[3]] });
  expect(await through(shore, at, `${count} WHERE _spoke = 'nobody'`)).toMatchObject({ data: [[0]] });
});

test("a conflict that an Arc spoke only tells of is listed, and is a gap until it is settled", async () => {
  const { hub, spoke } = await pair({ settings: { "hub.protocol": "arc" } });
  spoke.put("plant/pumps/a.parquet", await readings("2025-12-24 06:00", 1));
  const at = await moment();
  await spoke.sync();
  const { completeness } = await through(hub, at);
  expect(completeness.judged_by_contact).toBe(1);
  expect(completeness.notices.join()).toContain("Not guaranteed for ship-2");

  spoke.put("plant/pumps/a.parquet", await readings("2025-12-24 06:00", 2));
  await spoke.stop();
  expect((await command(spoke.dir, ["sync"])).stderr).toContain("this is the only copy");
  expect((await askHub(hub, count)).completeness).toMatchObject({ complete: false, conflict: 1 });
  expect((await command(hub.dir, ["conflicts", "list"])).stdout).toContain("on_spoke");
  await command(hub.dir, ["conflicts", "resolve", "ship-2/plant/pumps/a.parquet", "--keep", "held"]);
  expect((await askHub(hub, count)).complete).toBe(true);
});
