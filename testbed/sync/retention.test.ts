import fs from "node:fs";
import { expect, test } from "vitest";
import { Retention } from "../../spoke/retention/retention.js";
import { realClock } from "../../src/platform/system/clock.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { madeUpLines, write } from "../wire/fixture.js";

const day = 86_400_000;

async function setUp(settings = {}) {
  const site = testSite();
  const time = { passed: 0, jumped: 0 };
  const clock = {
    ...realClock,
    now: () => Date.now() + time.passed + time.jumped,
    elapsed: () => performance.now() + time.passed,
  };
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship", { settings, system: { clock } });
  const sweep = () => spoke.node.gather(new AbortController().signal);
  spoke.put("logs/2026/01/01/sent.txt", "sent");
  spoke.put("plant/pumps/sent.parquet", "sent");
  spoke.put("logs/replaced.txt", "first");
  await spoke.sync();
  await sweep();
  return { hub, spoke, time, sweep, has: (name: string) => fs.existsSync(spoke.data(name)) };
}

test("a spoke deletes only what has had a receipt for keep_synced", async () => {
  const { hub, spoke, time, sweep, has } = await setUp();
  await hub.stop();
  spoke.put("logs/unsent.txt", "unsent");
  time.passed = 29 * day;
  await sweep();
  expect(has("logs/2026/01/01/sent.txt")).toBe(true);
  spoke.put("logs/replaced.txt", "second");
  time.passed = 31 * day;
  await sweep();
  expect(["logs/2026", "logs/unsent.txt", "logs/replaced.txt"].map(has)).toEqual([false, true, true]);
  expect(await spoke.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
  expect(await spoke.status()).toMatchObject({ synced: 3, pending: 2, skipped: 0 });
});

test("a file of the spoke's own that is damaged after its receipt is never shipped, and is deleted in the end", async () => {
  const { spoke, time, sweep, has } = await setUp();
  await write(spoke, madeUpLines(0, 5));
  await spoke.sync();
  await sweep();
  const name = `plant/tank/${fs.readdirSync(spoke.data("plant/tank"))[0]}`;
  fs.truncateSync(spoke.data(name), 10);
  time.passed = 31 * day;
  // The daemon's retention may come before any scan.
  await new Retention(spoke.node, 30 * day).sweep();
  expect(await spoke.sync()).toMatchObject({ discovered: 0, conflicts: [] });
  await sweep();
  time.passed = 62 * day;
  await sweep();
  expect(has(name)).toBe(false);
});

test("what went by Arc's protocol, with no receipt, is deleted only with retention.without_receipt", async () => {
  const { spoke, time, sweep, has } = await setUp({ "hub.protocol": "arc" });
  const kept = [];
  for (const without_receipt of [false, true]) {
    await spoke.start({ "retention.without_receipt": without_receipt });
    await sweep();
    time.passed += 31 * day;
    await sweep();
    kept.push(has("plant/pumps/sent.parquet"));
  }
  expect(kept).toEqual([true, false]);
});

test("a clock that jumps deletes nothing, while days that are spent switched off count", async () => {
  const { spoke, time, sweep, has } = await setUp();
  for (const jumped of [27_000 * day, -20_000 * day, 0]) {
    time.jumped = jumped;
    await sweep();
    await spoke.start();
    await sweep();
  }
  expect(has("logs/replaced.txt")).toBe(true);
  for (let restart = 1; restart <= 7; restart++) {
    time.jumped += 5 * day;
    await spoke.start();
    await sweep();
    if (restart !== 6) expect(has("logs/replaced.txt")).toBe(restart < 6);
  }
});
