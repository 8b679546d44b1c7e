import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { eventually, freePort } from "../harness/processes.js";
import { builds } from "./build.js";
import { drive, RealHub, RealNode } from "./nodes.js";
import { expectSound, Plant } from "./plant.js";

const { released, current } = builds;
const byDrive = { "sync.enabled": false };
const filesIn = (folder, ending) => fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(ending));

test("a hub keeps its compacted tables, conflicts, retractions, tokens and deploys, and so does its backup", async () => {
  const site = testSite();
  const hub = await RealHub.start(site, released);
  const plant = await Plant.start(hub, released, "ship");
  const addToken = (name, scope) => hub.call("POST", "/api/v1/tokens", { name, level: "read", ...scope });
  const tokens = [await addToken("plant", { databases: ["plant"] }), await addToken("other", { databases: ["other"] })];
  tokens.push(await addToken("revoked"));
  await hub.call("DELETE", "/api/v1/tokens/revoked");
  const rules = (priority) => ({
    name: "rules",
    labels: {},
    text: `priorities: [{path: '*.txt', priority: ${priority}}]`,
  });
  await hub.call("POST", "/api/v1/deploys", rules("low"));
  for (const content of ["one", "other"]) {
    plant.spoke.put("data/note.txt", content);
    await plant.work();
    await plant.spoke.call("POST", "/write?db=plant", `wrong n=${content.length}i`);
    await plant.sync();
  }
  const [[wrong]] = await hub.rows("SELECT _artifact FROM plant.wrong WHERE n = 5");
  await hub.run("retract", wrong, "--reason", "miswired");
  await hub.run("compact");
  expect(filesIn(`${hub.dir}/tables`, ".parquet")).not.toEqual([]);
  await plant.log(10);
  await plant.sync();
  await hub.run("backup", site.path("backup"));

  const answers = async () => ({
    artifacts: await hub.rows("SELECT artifact, state FROM hubward.artifacts ORDER BY ALL"),
    origins: await hub.rows("SELECT _artifact, count(*)::INT FROM plant.logged GROUP BY 1 ORDER BY 1"),
    unretracted: await hub.rows("SELECT n::INT FROM plant.wrong"),
    conflicts: await hub.call("GET", "/api/v1/conflicts"),
    rollouts: (await hub.call("GET", "/api/v1/deploys")).rollouts,
    access: await Promise.all(
      tokens.map(async ({ token }) => {
        const headers = { authorization: `Bearer ${token}` };
        return (await hub.request("POST", "/api/v1/query", { sql: "FROM plant.wrong" }, headers)).status;
      }),
    ),
  });
  const before = await answers();
  expect(before).toMatchObject({ unretracted: [[3]], access: [200, 403, 401], rollouts: [{ state: "applied" }] });
  await hub.upgrade();
  expect(await answers()).toMatchObject(before);
  await plant.expectAt(hub, { conflicts: 1 });
  await hub.run("trace", before.origins[0][0], "--proof", site.path("proof.json"));
  const { key_fingerprint } = await hub.coverage("ship");
  expect(await hub.run("check-proof", site.path("proof.json"), "--fingerprint", key_fingerprint)).toMatchObject({
    spoke: "ship",
  });

  await hub.call("POST", "/api/v1/deploys", rules("high"));
  await plant.work();
  for (const _ of ["order", "answer"]) await plant.sync();
  await hub.run("compact");
  await hub.run("retract", wrong, "--undo");
  expect(await answers()).toMatchObject({ rollouts: [{ running: 2, state: "applied" }] });
  expect(await hub.rows("SELECT sum(n)::INT FROM plant.wrong")).toEqual([[8]]);
  await plant.expectAt(hub, { conflicts: 1 });

  await plant.spoke.stop();
  await hub.stop();
  fs.rmSync(hub.dir, { recursive: true });
  await hub.run("restore", site.path("backup"));
  await hub.serve();
  expect(await answers()).toMatchObject(before);
  // The spoke sends again what came after the snapshot.
  await plant.spoke.serve();
  for (const _ of ["learn", "send"]) await plant.sync();
  await plant.expectAt(hub, { conflicts: 1 });
  await hub.run("backup", site.path("backup"));
  await hub.run("restore", site.path("backup"), "--check");
});

test("a killed spoke keeps its cursors, open windows, unsent files and unflushed writes", async () => {
  const site = testSite();
  const hub = await RealHub.start(site, current);
  const link = await site.link(hub.url, { down: true });
  const plant = await Plant.start(hub, released, "ship", {}, link.url);
  plant.spoke.put(
    "pipelines/minutes.yaml",
    `steps:
  - read_files: {glob: log.csv, time: time}
  - dedupe: {by: [n]}
  - window: {every: 1m, values: {total: sum(n)}}
  - write: plant.minutes
`,
  );
  await plant.work();
  await plant.runPipeline("minutes");
  const retry = { "idempotency-key": "last" };
  await plant.write(7, retry);
  await plant.spoke.stop("SIGKILL");
  expect(filesIn(`${plant.spoke.dir}/data`, ".parquet").filter((file) => file.includes("written"))).toEqual([]);

  await plant.spoke.upgrade();
  await plant.spoke.serve();
  await plant.writeAgain(7, retry);
  await plant.work();
  await plant.runPipeline("minutes");
  link.shape = {};
  await plant.spoke.run("sync");
  await plant.expectAt(hub);
  await plant.expectSettled();
  // The second minute began before the upgrade, and ended after it.
  expect(await hub.rows("SELECT total::INT FROM plant.minutes ORDER BY time LIMIT 3")).toEqual([
    [1770],
    [5370],
    [8970],
  ]);
});

test("plain and sealed bundles that were on their way, and their acks, are read", async () => {
  const site = testSite();
  const hub = await RealHub.start(site, released);
  const plant = await Plant.start(hub, released, "ship", byDrive);
  const exported = async (name, seal) => {
    await plant.work();
    await plant.spoke.call("POST", "/api/v1/spoke-sync/export", { path: drive(site, name), seal });
    return drive(site, name);
  };
  const answered = [await exported("plain-answered", false), await exported("sealed-answered", true)];
  const waiting = [await exported("plain", false), await exported("sealed", true)];
  for (const usb of answered) await hub.run("import", usb);
  // The hub's own buffer goes through the upgrade too.
  await hub.call("POST", "/write?db=shore", "tide n=41i");

  for (const node of [hub, plant.spoke]) await node.upgrade();
  const synced = async () => (await plant.spoke.call("GET", "/api/v1/spoke-sync/status")).synced;
  for (const [index, usb] of answered.entries()) {
    await plant.spoke.run("ack", usb);
    expect(await synced()).toBe(3 * (index + 1));
  }
  for (const usb of [...waiting, answered[0]]) await hub.run("import", usb);
  for (const usb of waiting) await plant.spoke.run("ack", usb);
  await plant.expectAt(hub);
  await plant.expectSettled();
  await hub.call("POST", "/api/v1/write/line-protocol/flush");
  expect(await hub.rows("SELECT n::INT FROM shore.tide")).toEqual([[41]]);
});

test("a relay's parcels, on a drive and not yet sent, are opened once", async () => {
  const site = testSite();
  const shore = await RealHub.start(site, released, "shore");
  const relay = await shore.addRelay(released, "relay", byDrive);
  const plant = await Plant.start(relay, released, "engine");
  const [carried, lost] = [drive(site, "carried"), drive(site, "lost")];
  for (const usb of [carried, lost]) {
    await plant.work();
    await plant.sync();
    await relay.run("export", usb);
  }
  expect(filesIn(`${relay.dir}/upstream`, ".parcel").length).toBeGreaterThan(1);

  await shore.upgrade();
  await shore.run("import", carried);
  expect(await shore.rows("SELECT count(*)::INT, sum(n)::INT FROM plant.logged")).toEqual([[100, 4950]]);
  relay.configure({ "sync.enabled": true }, "upstream");
  await relay.upgrade();
  await plant.work();
  await plant.sync();
  await relay.run("sync");
  await plant.expectAt(shore, { via: "relay" });
  await shore.run("import", lost);
  for (const hub of [relay, shore]) await plant.expectAt(hub);
});

test.for(["hub", "spoke"])("an upgrade in mid-backlog, the %s first, loses and doubles nothing", async (first) => {
  const site = testSite();
  const hub = await RealHub.start(site, released);
  const link = await site.link(hub.url, { down: true });
  const plant = await Plant.start(hub, released, "ship", {}, link.url);
  const size = 12_000_000;
  await plant.work();
  plant.ship(size);

  for (const node of first === "hub" ? [hub, plant.spoke] : [plant.spoke, hub]) {
    const silentAfterBytes = link.up.bytes + size * 0.4;
    link.shape = { silentAfterBytes };
    await eventually("an upload to be under way", () => link.up.bytes >= silentAfterBytes);
    await plant.work();
    expect((await hub.coverage("ship")).missing).toBeGreaterThan(0);
    link.shape = { down: true };
    link.cut();
    await node.upgrade();
  }
  link.shape = {};
  await plant.spoke.run("sync");
  await plant.expectAt(hub);
  await plant.expectSettled();
  // Had either upgrade started the large file again, 1.4 times its size would have gone.
  expect(link.up.bytes).toBeLessThan(size * 1.35);
});

// Made once by 0.1.0, and never changed. Each row is a power of two, and stands at another point of its way.
test("the hub, the spoke and the bundles in 0.1.0.tar.gz open whole, away from where they were made", async () => {
  const site = testSite();
  execFileSync("tar", ["--no-same-owner", "-xzf", path.join(import.meta.dirname, "0.1.0.tar.gz"), "-C", site.root]);
  const [hub, spoke] = [new RealHub(site, "hub", current), new RealNode(site, "spoke", current)];
  const [usb, listen] = [site.path("drive"), `127.0.0.1:${await freePort()}`];
  hub.configure({ "bundles.allowed_dirs": [usb], listen });
  spoke.configure({ "bundles.allowed_dirs": [usb], "discovery.settle": "0s", "hub.url": `http://${listen}` });
  hub.token = await hub.addToken("tester", "admin");
  await hub.serve();
  const sum = async () => (await hub.rows("SELECT sum(n) FROM plant.pumps"))[0][0];

  await expectSound(hub);
  expect(await spoke.run("verify")).toMatchObject({ ok: true });
  expect(await sum()).toBe(7);
  await hub.run("import", usb);
  expect(await sum()).toBe(31);
  expect(await spoke.run("ack", usb)).toMatchObject({ synced: 2 });
  fs.appendFileSync(site.path("spoke/pumps.csv"), "128\n");
  await spoke.run("run", "pumps");
  await spoke.try("sync");
  expect(await sum()).toBe(255);
  expect(await hub.coverage("spoke")).toMatchObject({ missing: 0, lost: 0, conflicts: 1, forks: 0, unseen_entries: 0 });
  expect(await spoke.run("status")).toMatchObject({ deployed: [{ name: "rules", version: 1 }] });
  expect(await hub.call("GET", "/iceberg/v1/namespaces/plant/tables/pumps")).toHaveProperty(
    "metadata.current-snapshot-id",
  );
});
