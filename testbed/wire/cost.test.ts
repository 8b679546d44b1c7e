// Bytes of TCP payload both ways, with default settings. A spoke's first contact is counted in all but the idle test.
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { commandJson } from "../harness/commands.js";
import { hasShared } from "../harness/fixture.js";
import { putFile } from "../harness/site.js";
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
