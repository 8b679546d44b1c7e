import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Items, untilAborted } from "./items.js";
import { realSystem } from "./system/system.js";

const job = { does: "sweep", limitMs: 60_000, retryMs: [1000, 3000], remedy: "Fetch a broom." };
const fail = () => Promise.reject(new Error("it is stuck"));

function open() {
  const time = { ms: 0 };
  const system = {
    ...realSystem,
    clock: { ...realSystem.clock, elapsed: () => time.ms },
    random: () => Buffer.from([255, 255]),
  };
  return { time, items: new Items(system, { error() {} }) };
}

test("an item that fails waits longer each time, unless it is asked for, and is named until it works", async () => {
  const { items, time } = open();
  const tried = [];
  for (; time.ms <= 9000; time.ms += 1000)
    await items.attempt(job, { name: "hall" }, () => tried.push(time.ms) && fail());
  expect(tried).toEqual([0, 1000, 3000, 6000, 9000]);
  expect(await items.attempt(job, { name: "stairs" }, async () => 7)).toBe(7);
  expect((await items.vitals()).problems).toEqual(["Cannot sweep hall: it is stuck. Fetch a broom."]);
  expect((await items.metrics())[0].samples).toEqual([{ value: 1, labels: { work: "sweep" } }]);
  expect(await items.attempt(job, { name: "hall" }, async () => 8, { isAsked: true })).toBe(8);
  expect(items.list()).toEqual([]);
});

test("an item is stopped when its time is up, but a stop of the whole job blames no item", async () => {
  const { items } = open();
  const endless = (signal) => untilAborted(signal, new Promise(() => {}));
  expect(await items.attempt({ ...job, limitMs: 1 }, { name: "hall" }, endless)).toMatchObject({
    code: "item_timeout",
  });
  const stop = new AbortController();
  const running = items.attempt(job, { name: "stairs" }, endless, { signal: stop.signal });
  stop.abort();
  await expect(running).rejects.toThrow();
  expect(items.list().map(({ item }) => item)).toEqual(["hall"]);
});

test("the list outlives the process, and loses the items that a round no longer meets", async () => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  const [first, second] = [open().items, open().items];
  first.rememberIn(folder);
  for (const name of ["hall", "stairs"]) await first.attempt(job, { name }, fail);
  second.rememberIn(folder);
  const round = second.round(job);
  await round.attempt({ name: "hall" }, fail);
  await round.end();
  expect((await second.status()).fields.set_aside).toMatchObject([{ item: "hall", failures: 2 }]);
});
