// Bytes of TCP payload both ways, with default settings. A spoke's first contact is counted in all but the idle test.
import fs from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { joinHub } from "../../spoke/init.js";
import { commandJson } from "../harness/commands.js";
import { hasShared, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { pair, pumpRows, write } from "./fixture.js";

const wide = (rows) =>
  rows.map(({ time, readings }) => `pump ${readings.map((one) => one.join("=")).join(",")} ${time}`);

/** Twenty series of one reading each, cut from different channels and stretches of the pump's data. */
function narrow(rows, from, seconds) {
  return rows.slice(from, from + seconds).flatMap(({ time }, at) =>
    Array.from({ length: 20 }, (_, sensor) => {
      const [, value] = rows[from + at + 3000 * (sensor >> 3)].readings[sensor % 8];
      return `sensors,sensor=s${sensor} value=${value} ${time}`;
    }),
  );
}

test("an idle contact takes at most 450 bytes, also after a restart, and contacts share a connection", async () => {
  const { spoke, link, pass, cost } = await pair();
  await spoke.sync();
  const costs = [];
  for (let count = 0; count < 6; count++) {
    pass(60_000);
    if (count === 4) await spoke.start();
    costs.push(await cost(() => spoke.sync()));
  }
  expect(Math.min(...costs)).toBeGreaterThan(200);
  expect(Math.max(...costs)).toBeLessThanOrEqual(450);
  expect(link.connections).toBe(1);
});

describe.skipIf(!hasShared)("a pump's readings", () => {
  test.each([
    ["with a contact every 30 s", 1, 30, 4.2],
    ["with a contact every 10 minutes", 20, 2, 1.9],
    ["as a backlog of 100 half-minute files", 100, 1, 2.2],
  ])("%s cost no more than their target", async (_, filesEach, contacts, target) => {
    const { spoke, link, pass } = await pair();
    const rows = pumpRows();
    const files = filesEach * contacts;
    for (let file = 0; file < files; file++) {
      pass(30_000);
      await write(spoke, wide(rows.slice(file * 30, file * 30 + 30)));
      if ((file + 1) % filesEach === 0) await spoke.sync();
    }
    expect(await spoke.status()).toMatchObject({ synced: files, pending: 0, wire: "compact" });
    expect(link.bytes / (files * 240)).toBeLessThanOrEqual(target);
  });

  test("as one-minute aggregates of 20 series, with the raw rows held back, cost at most 2 MB a day", async () => {
    const settings = {
      links: [{ name: "satellite", lowest_priority: "normal" }],
      priorities: [{ table: "plant.sensors", priority: "low" }],
    };
    const { spoke, pass, cost } = await pair({ spoke: { settings } });
    const window = { every: "1m", by: "sensor", values: { mean: "avg(value)", low: "min(value)", high: "max(value)" } };
    const steps = [{ read_table: "plant.sensors" }, { window }, { write: { table: "plant.minutes" } }];
    putFile(`${spoke.dir}/pipelines/minutes.yaml`, JSON.stringify({ steps }));
    await spoke.start();
    const [rows, costs] = [pumpRows(), []];
    for (let minute = 0; minute < 7; minute++) {
      for (const half of [0, 30]) {
        pass(30_000);
        await write(spoke, narrow(rows, minute * 60 + half, 30));
      }
      await commandJson(spoke.dir, ["run", "minutes"]);
      costs.push(await cost(() => spoke.sync()));
    }
    expect(await spoke.status()).toMatchObject({ synced: 7, pending: 14, ledger: { unsent: 0 } });
    // The first two minutes introduce the spoke and the schema.
    expect(Math.max(...costs.slice(2)) * 1440).toBeLessThanOrEqual(2e6);
  });

  test("as 20 tagged series every 5 minutes cost under 0.3 of their gzipped line protocol", async () => {
    const { spoke, link, pass } = await pair();
    const rows = pumpRows();
    let gzipped = 0;
    for (let from = 0; from < 1800; from += 300) {
      for (let at = from; at < from + 300; at += 30) {
        pass(30_000);
        await write(spoke, narrow(rows, at, 30));
      }
      gzipped += gzipSync(narrow(rows, from, 300).join("\n")).length;
      await spoke.sync();
    }
    expect(await spoke.status()).toMatchObject({ synced: 60, pending: 0 });
    expect(link.bytes / gzipped).toBeLessThanOrEqual(0.3);
  });
});

test.skipIf(!hasShared)(
  "a relay's batch costs at most 1.9 bytes a reading, and an alarm does not wait for it",
  async () => {
    const [site, clock] = [testSite(), new SkippingClock()];
    const hubOf = (id) => startHub(site, { id, system: { clock } });
    const [shore, ship] = [await hubOf("shore"), await hubOf("ship")];
    const link = await site.link(shore.url);
    await joinHub(ship.dir, ship.system, await shore.invite("ship", { relay: true, url: link.url }));
    fs.appendFileSync(`${ship.dir}/upstream/hubward.yaml`, "links: [{ name: satellite, batch: 4m }]\n");
    const settings = { priorities: [{ table: "plant.alarms", priority: "urgent" }] };
    const spoke = await startSpoke(site, ship, "pump", { settings, system: { clock } });
    const held = async () => (await shore.call("GET", "/api/v1/sync-spokes/pump")).held;
    const rows = pumpRows();
    await write(spoke, wide(rows.slice(0, 30)));
    await spoke.sync();
    await ship.call("POST", "/api/v1/spoke-sync/run");
    for (let file = 1; file <= 20; file++) {
      await write(spoke, wide(rows.slice(file * 30, file * 30 + 30)));
      await spoke.sync();
      clock.skip(1000);
    }
    await write(spoke, ["alarms level=1i 1700000000"]);
    await spoke.sync();
    await eventually("the alarm", async () => (await held()) === 2);
    await eventually("the relay's status", async () => (await ship.status()).upstream.gathering === 20);
    const before = link.bytes;
    clock.skip(240_000);
    await eventually("the batch", async () => (await held()) === 22);
    expect((link.bytes - before) / 4800).toBeLessThanOrEqual(1.9);
  },
);
