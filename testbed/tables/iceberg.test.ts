import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { realSystem } from "../../src/platform/system/system.js";
import { filesUnder } from "../courier/fixture.js";
import { SqlHub } from "../harness/sql.js";
import { icebergRows } from "./fixture.js";

async function withHub(work, env) {
  const hub = await SqlHub.create(env);
  const load = async (table, options) =>
    (await hub.request("GET", `/iceberg/v1/namespaces/plant/tables/${table}`, undefined, options)).json();
  const add = async (n) => {
    await hub.deliver("ship", { [`plant/pumps/${n}.parquet`]: `SELECT ${n} AS n` });
    await hub.call("POST", "compact");
  };
  await work({ hub, load, add }).finally(() => hub.remove());
}

test("each compaction is one snapshot, and files outlive the snapshots that name them", () =>
  withHub(async ({ hub, load, add }) => {
    const kinds = () =>
      filesUnder(`${hub.dir}/tables`)
        .map((name) => name.split(".").at(-1))
        .sort();
    for (const n of [1, 2, 3]) await add(n);
    await hub.call("POST", "compact");
    const { snapshots } = (await load("pumps")).metadata;
    expect(snapshots.map(({ summary }) => summary["total-records"])).toEqual(["1", "2", "3"]);
    expect(kinds().filter((kind) => kind === "parquet")).toHaveLength(3);
    hub.aheadMs = 7 * 3_600_000;
    await hub.call("POST", "compact");
    expect((await load("pumps")).metadata.snapshots).toEqual(snapshots.slice(2));
    expect([...new Set(kinds())].map((kind) => kinds().filter((one) => one === kind).length)).toEqual([2, 2, 1]);
  }));

test("with Iceberg off, there is no catalog and no metadata", () =>
  withHub(
    async ({ hub, add }) => {
      for (const n of [1, 2]) await add(n);
      expect((await hub.request("GET", "/iceberg/v1/config")).status).toBe(404);
      expect(filesUnder(`${hub.dir}/tables`)).toEqual([expect.stringMatching(/\.parquet$/)]);
    },
    { HUBWARD_ICEBERG_ENABLED: "false" },
  ));

test("metadata that is gone, as after a restore, is written again", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    fs.rmSync(`${hub.dir}/tables/plant/pumps/_metadata`, { recursive: true });
    const [snapshot, ...others] = (await load("pumps")).metadata.snapshots;
    expect([snapshot.summary["total-records"], fs.existsSync(new URL(snapshot["manifest-list"])), others]).toEqual([
      "1",
      true,
      [],
    ]);
  }));

test("a manifest or its list that is gone is written again by the next compaction", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    const folder = `${hub.dir}/tables/plant/pumps/_metadata`;
    for (const pattern of [/-m0\.avro$/, /^snap-/]) {
      const named = () => filesUnder(folder).filter((name) => pattern.test(name));
      for (const name of named()) fs.rmSync(`${folder}/${name}`);
      await hub.call("POST", "compact");
      expect([named().length, (await load("pumps")).metadata.snapshots.length]).toEqual([1, 1]);
    }
  }));

test("the catalog is read-only, and keeps to its tokens", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    const as = async (name, scope) => ({
      token: (await hub.call("POST", "tokens", { name, level: "read", ...scope })).token,
    });
    expect(await load("PUMPS", await as("all"))).toHaveProperty("metadata.format-version", 2);
    expect(await load("pumps", { token: "wrong" })).toMatchObject({ error: { code: 401 } });
    expect(await load("pumps", await as("one", { spokes: ["ship"] }))).toMatchObject({
      error: { code: 403, type: "ForbiddenException" },
    });
    expect(await load("pumps", await as("other", { databases: ["lab"] }))).toMatchObject({
      error: { type: "NoSuchTableException" },
    });
    expect((await hub.request("DELETE", "/iceberg/v1/namespaces/plant/tables/pumps")).status).toBe(403);
  }));

const reading = (n) => ({ [`plant/pumps/${n}.parquet`]: `SELECT ${n} AS n` });
const until = (check) => vi.waitFor(check, { timeout: 25_000, interval: 20 });
const shows = (hub, numbers) =>
  until(async () =>
    expect((await icebergRows(hub.node, "plant/pumps", "SELECT n FROM rows ORDER BY n")).flat().map(Number)).toEqual(
      numbers,
    ),
  );
const copies = (hub) => filesUnder(`${hub.dir}/tables`).filter((name) => name.endsWith(".copy.parquet"));

test("rows and retractions show before compaction, and each snapshot has each row once as compaction takes over", () =>
  withHub(
    ({ hub, load }) =>
      hub.serve(async () => {
        await hub.deliver("ship", reading(1));
        await shows(hub, [1]);
        hub.aheadMs = 3 * 3_600_000;
        await hub.deliver("ship", { ...reading(2), ...reading(3) });
        await shows(hub, [1, 2, 3]);
        expect(filesUnder(`${hub.dir}/data`)).toHaveLength(3);

        hub.aheadMs = 7 * 3_600_000;
        await until(() => expect(filesUnder(`${hub.dir}/data`)).toHaveLength(2));
        await hub.call("POST", "compact");
        const totals = (await load("pumps")).metadata.snapshots.map(({ summary }) => summary["total-records"]);
        expect(totals.slice(totals.indexOf("3")).join()).toMatch(/^3(,3)+$/);

        await hub.deliver("ship", { ...reading(4), "plant/pumps/5.parquet": "SELECT 5.5::DOUBLE AS n" });
        await shows(hub, [1, 2, 3, 4, 5.5]);
        for (const n of [2, 4]) await hub.call("POST", "retract", { target: `ship/plant/pumps/${n}.parquet` });
        await shows(hub, [1, 3, 5.5]);
        await hub.call("POST", "retract", { target: "ship/plant/pumps/4.parquet", undo: true });
        await shows(hub, [1, 3, 4, 5.5]);

        await hub.call("POST", "compact");
        hub.aheadMs += 7 * 3_600_000;
        await until(() => expect(copies(hub)).toEqual([]));
      }),
    { HUBWARD_ICEBERG_EVERY: "30ms", HUBWARD_COMPACTION_EVERY: "100ms" },
  ));

test("where originals stay for ever, copies are merged and old metadata goes, and an unreadable file stops no other", () =>
  withHub(async ({ hub, load }) => {
    await hub.deliver("ship", { "plant/pumps/bad.parquet": Buffer.from("no table") });
    const numbers = Array.from({ length: 18 }, (_, n) => n);
    for (const n of numbers) {
      await hub.deliver("ship", reading(n));
      hub.aheadMs += 7 * 3_600_000;
      // With nothing to expire, this only publishes.
      await hub.call("POST", "expire");
    }
    await shows(hub, numbers);
    expect([copies(hub).length, (await load("pumps")).metadata.snapshots.length]).toEqual([3, 2]);
    expect(filesUnder(`${hub.dir}/tables/plant/pumps/_metadata`)).toHaveLength(6);
    fs.rmSync(`${hub.dir}/tables`, { recursive: true });
    await shows(hub, numbers);
  }));

test("a long compaction of one table does not hold back the snapshots of another", async () => {
  let skippedMs = 0;
  const clock = { ...realSystem.clock, elapsed: () => realSystem.clock.elapsed() + skippedMs };
  const hub = await SqlHub.create({}, { clock });
  onTestFinished(() => hub.remove());
  for (const spoke of ["boat", "ship"])
    await hub.deliver(spoke, { "a/slow/1.parquet": "SELECT 1", "a/slow/2.parquet": "SELECT 2" });
  await hub.deliver("ship", reading(1));
  const { store } = hub.node;
  const [publish, written] = [store.publish.bind(store), []];
  store.publish = (files) => {
    const { location } = files[0];
    if (/[0-9a-f]\.parquet$/.test(location)) skippedMs += 360_000;
    written.push(location.split("/").slice(1, 4).join("/") + (location.includes(".copy") ? " copy" : ""));
    return publish(files);
  };
  await hub.call("POST", "compact");
  const order = ["a/slow/boat", "plant/pumps/_metadata", "a/slow/ship"];
  expect([...new Set(written)].filter((name) => order.includes(name))).toEqual(order);
});
