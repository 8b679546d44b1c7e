import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { realSystem } from "../../src/platform/system/system.js";
import { ackFrom, exportTo, fleet, flip, importFrom } from "../courier/fixture.js";
import { noise } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { askHub, parquet } from "../harness/sql.js";
import { coverage, repair, snapshot } from "./fixture.js";

const total = async (hub) => {
  const { data, complete } = await askHub(hub, "SELECT count(*), sum(n)::int FROM plant.pumps");
  return [...data[0], complete];
};

/** Three artifacts of ten rows each, delivered. */
async function delivered(options) {
  const all = await fleet(options);
  for (const n of [0, 1, 2]) {
    all.spoke.put(`plant/pumps/${n}.parquet`, await parquet(`SELECT range n FROM range(${n}0, ${n + 1}0)`));
  }
  await all.spoke.sync();
  return all;
}

async function merged(options) {
  const all = await delivered(options);
  await all.hub.call("POST", "/api/v1/compact");
  const { data } = await askHub(all.hub, "SELECT merged_into FROM hubward.artifacts");
  return { ...all, file: path.join(all.hub.dir, data[0][0]) };
}

test("the scrub finds a truncated file and a deleted one, and the spoke sends them again", async () => {
  const { hub, spoke } = await delivered({ hub: { settings: { "scrub.every": "50ms" } } });
  fs.truncateSync(hub.data("ship/plant/pumps/0.parquet"), 10);
  fs.rmSync(hub.data("ship/plant/pumps/1.parquet"));
  await eventually("the scrub", async () => (await coverage(hub)).missing === 2);
  expect(await hub.status()).toMatchObject({ healthy: false });
  expect(await total(hub)).toEqual([10, 245, false]);
  expect(await spoke.sync()).toMatchObject({ sent: 2 });
  expect(await total(hub)).toEqual([30, 435, true]);
  expect(await coverage(hub)).toMatchObject({ declared: 3, held: 3, missing: 0 });
  expect(await hub.status()).toMatchObject({ healthy: true });
});

test("the scrub rests after each file for as long as scrub.rate asks", async () => {
  const rests = [];
  const sleep = (ms, signal) => {
    rests.push(ms);
    return realSystem.clock.sleep(ms, signal);
  };
  const settings = { "scrub.every": "50ms", "scrub.rate": "1MiB" };
  const { spoke } = await fleet({ hub: { settings, system: { clock: { ...realSystem.clock, sleep } } } });
  // With the 64 KiB that opening a file counts for, this is an eighth of a second's allowance.
  spoke.put("camera/a.bin", noise(64 << 10));
  await spoke.sync();
  await expect.poll(() => rests, { timeout: 60_000 }).toContain(125);
});

test("the next ack asks for a damaged file, and one that the spoke no longer has is listed as lost", async () => {
  const { hub, spoke, drive } = await delivered();
  for (const n of [0, 1]) flip(hub.data(`ship/plant/pumps/${n}.parquet`), 30);
  fs.rmSync(spoke.data("plant/pumps/1.parquet"));
  await repair(hub);
  for (const trip of [1, 2]) {
    spoke.put(`trip${trip}`, "x");
    await exportTo(spoke, drive());
    await importFrom(hub, drive());
    await ackFrom(spoke, drive());
  }
  expect(await coverage(hub)).toMatchObject({ held: 4, missing: 0, lost: 1 });
  expect(await total(hub)).toEqual([20, 290, false]);
});

test("a damaged merged file is replaced by its artifacts", async () => {
  const { hub, spoke, file } = await merged({ hub: { settings: { "iceberg.keep_snapshots": "0s" } } });
  flip(file, 30);
  await repair(hub);
  expect(await spoke.sync()).toMatchObject({ sent: 3 });
  expect(await total(hub)).toEqual([30, 435, true]);
  await hub.call("POST", "/api/v1/compact");
  expect(await total(hub)).toEqual([30, 435, true]);
  expect(fs.existsSync(file)).toBe(false);
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
});

test("a damaged merged file needs no spoke where its originals were kept", async () => {
  const { hub, file } = await merged({ hub: { settings: { "compaction.keep_originals": true } } });
  flip(file, 30);
  await repair(hub);
  expect(await total(hub)).toEqual([30, 435, true]);
});

test.for([0, 1])(
  "a merged file put back from a backup counts once, with %i of its artifacts sent again",
  async (sent) => {
    const { hub, spoke, file } = await merged();
    flip(file, 30);
    for (const n of [0, 1, 2].slice(sent)) fs.rmSync(spoke.data(`plant/pumps/${n}.parquet`));
    await repair(hub);
    await spoke.sync();
    expect(await coverage(hub)).toMatchObject({ held: sent, lost: 3 - sent });
    flip(file, 30);
    expect(await repair(hub)).toMatchObject({ ok: true });
    expect(await total(hub)).toEqual([30, 435, true]);
    expect(await coverage(hub)).toMatchObject({ held: 3, lost: 0 });
  },
);

test("repair takes in the files that a restored state does not know", async () => {
  const { site, hub, spoke } = await fleet();
  await spoke.sync();
  const restore = await snapshot(site, hub, "state");
  spoke.put("gone", "1");
  await spoke.sync();
  await restore();
  expect((await repair(hub)).repaired).toEqual([expect.stringMatching(/^Left 1 file in data.ship. .* such as gone/)]);
  fs.rmSync(spoke.data("gone"));
  await spoke.sync();
  expect(await coverage(hub)).toMatchObject({ held: 0, lost: 1 });
  expect(await repair(hub)).toMatchObject({ ok: true, repaired: ["Took in 1 file that the state did not know."] });
  expect(await coverage(hub)).toMatchObject({ held: 1, lost: 0 });
});

test("a hub whose state was emptied does not start with new keys", async () => {
  const { hub } = await fleet();
  await hub.stop();
  fs.writeFileSync(path.join(hub.dir, "state/hubward.db"), "");
  await expect(hub.start()).rejects.toMatchObject({ code: "lost_state" });
});

test("a conflicting copy that rots after its spoke has replaced it is lost, and no longer waited for", async () => {
  const { hub, spoke } = await fleet();
  for (const content of ["first", "second", "the third"]) {
    spoke.put("a/b.txt", content, new Date(0));
    await spoke.sync();
  }
  expect(await coverage(hub)).toMatchObject({ conflicts: 2, lost: 0 });
  const folder = path.join(hub.dir, "conflicts/ship");
  const copies = fs.readdirSync(folder).map((name) => path.join(folder, name));
  flip(copies.find((file) => fs.readFileSync(file, "utf8") === "second"));
  await repair(hub);
  await spoke.sync();
  expect(await coverage(hub)).toMatchObject({ conflicts: 1, missing: 0, lost: 1 });
});
