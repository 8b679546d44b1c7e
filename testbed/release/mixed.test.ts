import { describe, expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { parquet } from "../harness/sql.js";
import { builds } from "./build.js";
import { drive, RealHub } from "./nodes.js";
import { mixes, Plant } from "./plant.js";

const byDrive = { "sync.enabled": false };
const holdingVideo = {
  links: [{ name: "satellite", lowest_priority: "normal" }],
  priorities: [
    { path: "video/**", priority: "low" },
    { table: "raw.waves", priority: "low" },
  ],
};

/** Deploys a pipeline that takes the logged rows from `limit` on. */
async function deploy(hub, limit) {
  const text = `params: {limit: 0}
steps:
  - read_table: plant.logged
  - filter: n >= \${params.limit}
  - write: plant.picked
`;
  await hub.run("deploy", hub.put("pick.yaml", text), "--all", "--param", `limit=${limit}`);
}
const rollouts = async (hub) => (await hub.call("GET", "/api/v1/deploys")).rollouts;
const picked = (hub) => hub.rows("SELECT count(*)::INT, sum(n)::INT FROM plant.picked");

test("a 0.1.0 spoke cannot take the newer orders, keeps what it has, and takes them once it is upgraded", async () => {
  const hub = await RealHub.start(testSite(), builds.current);
  const plant = await Plant.start(hub, builds.released, "ship");
  await deploy(hub, 0);
  await plant.sync();
  hub.put("tag.mjs", "export const row = (one) => one;");
  const text = "steps:\n  - read_table: plant.logged\n  - script: tag.mjs\n  - write: plant.picked\n";
  await hub.run("deploy", hub.put("pick.yaml", text), "--all");
  await hub.run("deploy", hub.put("room.yaml", "settings: { storage: { quota: 2GB } }"), "--all");
  await hub.run("send", hub.put("tags.csv", "a,b"), "--all");
  await hub.run("ask", "logs", "--all");
  await plant.sync();
  await plant.sync();
  const unable = { state: "unable", error: expect.stringContaining("cannot take this order") };
  expect(await rollouts(hub)).toMatchObject([unable, unable, { ...unable, running: 1 }, unable]);

  plant.spoke.configure({ "deploy.allow": ["script", "settings", "files", "logs"] });
  await plant.spoke.upgrade();
  await plant.sync();
  expect((await rollouts(hub)).map(({ state }) => state)).toEqual(Array(4).fill("applied"));
});

describe.for(mixes)("$mix", ({ below, above }) => {
  test("a spoke delivers over a link that breaks, and takes deploys, fetches and new keys", async () => {
    const site = testSite();
    const hub = await RealHub.start(site, above);
    const link = await site.link(hub.url, { cutEveryBytes: 150_000 });
    const plant = await Plant.start(hub, below, "ship", holdingVideo, link.url);
    await plant.work();
    plant.ship(400_000);
    await plant.spoke.run("sync");
    expect(link.cuts).toBeGreaterThan(1);
    link.shape = {};
    await plant.expectAt(hub);

    await deploy(hub, 97);
    await plant.sync();
    await plant.runPipeline("pick");
    await plant.sync();
    expect(await rollouts(hub)).toMatchObject([{ name: "pick", running: 1, state: "applied" }]);
    expect(await picked(hub)).toEqual([[3, 97 + 98 + 99]]);

    plant.ship(5000, "video/deck.bin");
    await plant.sync();
    expect(await hub.coverage("ship")).toMatchObject({ missing: 1 });
    await hub.run("fetch", "ship/video/deck.bin");
    await hub.call("POST", "/api/v1/hub-keys/rotate");
    await hub.call("POST", "/api/v1/sync-spokes/ship/rotate");
    await plant.sync();
    await plant.work();
    await plant.sync();
    if (above === builds.current) {
      plant.spoke.put("data/raw/waves/a.parquet", await parquet("SELECT now() AS time"));
      await plant.sync();
      await hub.run("fetch", "--table", "raw.waves", "--from", "2026-03-01", "--until", "2026-03-02");
      await plant.sync();
      await plant.sync();
      expect(await hub.rows("SELECT count(*)::INT FROM raw.waves")).toEqual([[1]]);
    }
    // The hub refuses this while a spoke still trusts the old keys.
    await hub.call("POST", "/api/v1/hub-keys/retire");
    await plant.write(1);
    await plant.sync();
    await plant.expectAt(hub);
    await plant.expectSettled();
  });

  test("a spoke delivers by plain and sealed drives in any order, and a deploy comes back in the ack", async () => {
    const site = testSite();
    const hub = await RealHub.start(site, above);
    const plant = await Plant.start(hub, below, "ship", byDrive);
    const [plain, sealed] = [drive(site, "plain"), drive(site, "sealed")];
    await deploy(hub, 198);
    await plant.work();
    await plant.spoke.run("export", plain);
    await plant.work();
    await plant.spoke.run("export", sealed, "--seal");
    for (const usb of [sealed, plain]) await hub.run("import", usb);
    await plant.expectAt(hub);
    for (const usb of [sealed, plain]) await plant.spoke.run("ack", usb);
    await plant.expectSettled();

    await plant.runPipeline("pick");
    await plant.spoke.run("export", plain);
    await hub.run("import", plain);
    expect(await rollouts(hub)).toMatchObject([{ name: "pick", running: 1, state: "applied" }]);
    expect(await picked(hub)).toEqual([[2, 198 + 199]]);
  });

  // The relay's version differs from the shore's. It has a spoke of each, since it passes their ledgers on unchanged.
  test("a relay forwards spokes of both versions, by link and by drive", async () => {
    const site = testSite();
    const shore = await RealHub.start(site, above, "shore");
    const relay = await shore.addRelay(below, "relay");
    const plants = [await Plant.start(relay, below, "engine"), await Plant.start(relay, above, "crane")];
    const work = async () => {
      for (const plant of plants) await plant.work().then(() => plant.sync());
    };
    await work();
    await relay.run("sync");
    for (const plant of plants) await plant.expectAt(shore, { via: "relay" });

    await relay.stop();
    relay.configure(byDrive, "upstream");
    await relay.serve();
    await work();
    const usb = drive(site, "usb");
    await relay.run("export", usb, "--seal");
    await shore.run("import", usb);
    await relay.run("ack", usb);
    for (const plant of plants) for (const hub of [relay, shore]) await plant.expectAt(hub);
    expect((await relay.call("GET", "/api/v1/status")).upstream).toMatchObject({ pending: 0, exported: 0 });
  });
});
