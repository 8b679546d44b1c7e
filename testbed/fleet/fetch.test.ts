import fs from "node:fs";
import { expect, test } from "vitest";
import { tagOf } from "../../protocol/notices.js";
import { joinHub } from "../../spoke/init.js";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { parquet } from "../harness/sql.js";

const settings = {
  links: [{ name: "satellite", lowest_priority: "normal" }],
  priorities: [{ path: "plant/**", priority: "low" }],
};
const hour = (at) => parquet(`SELECT TIMESTAMPTZ '2026-03-01 ${at}:00' + to_minutes(range) AS time FROM range(60)`);
const stretch = ["fetch", "--table", "plant.Raw", "--from", "2026-03-01 07:00", "--until", "2026-03-01T10:00:00+01:00"];
const exchange = async (spoke) => [await spoke.sync(), await spoke.sync()];

test("fetch by time says its size first, and brings that stretch with all whose times are not known", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const [ship, tug] = [
    await startSpoke(site, hub, "ship", { settings }),
    await startSpoke(site, hub, "tug", { settings }),
  ];
  const files = { 6: await hour(6), 7: await hour(7), 8: await hour(8), 9: await hour(9) };
  const untimed = await parquet("SELECT 1 AS n");
  for (const [name, bytes] of Object.entries({ ...files, untimed })) ship.put(`plant/raw/${name}.parquet`, bytes);
  ship.put("plant/other/7.parquet", files[7]);
  tug.put("plant/raw/7.parquet", files[7]);
  for (const spoke of [ship, tug]) await spoke.sync();

  const bytes = files[7].length + files[8].length + untimed.length;
  expect(await commandJson(hub.dir, [...stretch, "--dry-run"])).toMatchObject({
    bytes: bytes + files[7].length,
    spokes: [{ spoke: "ship", artifacts: 3, bytes, untimed: 1 }, { spoke: "tug" }],
  });
  expect(await exchange(ship)).toMatchObject([{ sent: 0 }, { sent: 0 }]);
  expect((await command(hub.dir, [...stretch, "--spoke", "ship"])).stdout).toMatch(/^That is [\d.]+ kB in 3 artifacts/);
  ship.put("plant/raw/declared-later.parquet", files[8]);
  await exchange(ship);
  expect(fs.readdirSync(hub.data("ship/plant"), { recursive: true }).sort()).toEqual([
    "raw",
    ...["7", "8", "untimed"].map((name) => `raw/${name}.parquet`),
  ]);
  expect(await exchange(tug)).toMatchObject([{ sent: 0 }, { sent: 0 }]);

  for (const [more, why] of [
    [["--table", "plant.rwa"], "no table plant.rwa"],
    [["--spoke", "shop"], "no spoke shop"],
    [["--until", "2026-03-01"], "later than"],
    [["--from", "1/3/2026"], "must be a time"],
    [["ship/plant/"], "either"],
  ]) {
    expect(await command(hub.dir, [...stretch, ...more])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(why),
    });
  }
});

test("a request for thousands of artifacts is one short notice, and a 0.1.0 spoke is told each path once", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const ship = await startSpoke(site, hub, "ship", { settings });
  const rest = { sha256: "0".repeat(64), size: 10, created_at: 0, generated: 0, fingerprint: null };
  const artifacts = Array.from({ length: 2500 }, (_, n) => ({ ...rest, path: `plant/raw/${n}.parquet` }));
  await ship.node.db.transaction().execute((trx) => ship.node.outbox.add(trx, artifacts));
  await ship.sync();
  expect(await commandJson(hub.dir, stretch)).toMatchObject({ artifacts: 2500, bytes: 25_000 });
  const noticesFor = async (heard) => (await hub.node.notices.newsFor({ spoke: "ship", greeting: { heard } })).notices;

  const notices = await noticesFor({ fetch: "", stretches: "" });
  expect(Object.keys(notices)).toEqual(["stretches"]);
  expect(JSON.stringify(notices).length).toBeLessThan(150);

  const told = [];
  // A receipt that is lost on its way is made good.
  expect(await noticesFor({ fetch: "" })).toEqual(await noticesFor({ fetch: "" }));
  for (
    let news = await noticesFor({ fetch: "" });
    news;
    news = await noticesFor({ fetch: tagOf(JSON.stringify(news.fetch)) })
  ) {
    told.push(...news.fetch.paths);
  }
  expect(told.sort()).toEqual(artifacts.map(({ path }) => path).sort());
});

test("a spoke below a relay is named with its relay, where the same command brings the rows", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const port = await startHub(site, { id: "port" });
  await joinHub(port.dir, port.system, await shore.invite("port", { relay: true }));
  const crane = await startSpoke(site, port, "crane", { settings });
  crane.put("plant/raw/7.parquet", await hour(7));
  await crane.sync();
  await port.call("POST", "/api/v1/spoke-sync/run");
  expect(await command(shore.dir, stretch)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/crane cannot be asked for its .* below the relay port/),
  });
  await commandJson(port.dir, stretch);
  await exchange(crane);
  await port.call("POST", "/api/v1/spoke-sync/run");
  expect(fs.readdirSync(shore.data("crane/plant/raw"))).toEqual(["7.parquet"]);
});
