import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Loops } from "../../platform/loops.js";
import { asSoleProcess } from "../../platform/state/coordination.js";
import { openState } from "../../platform/state/state.js";
import { realSystem } from "../../platform/system/system.js";
import { JobRunner } from "./job-runner.js";
import { createJobs, JobQueue, leaseMs } from "./queue.js";
import { everyTimetable, lastTick } from "./timetable.js";

/** Queues on one database, each with its own connection. */
async function queues(count, clock = realSystem.clock) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  fs.mkdirSync(path.join(dir, "state"));
  const dbs = [];
  while (dbs.length < count) dbs.push(await openState(dir, [{ name: "jobs", migrations: [createJobs] }]));
  onTestFinished(async () => {
    for (const db of dbs) await db.destroy();
    fs.rmSync(dir, { recursive: true });
  });
  return dbs.map((db) => new JobQueue(db, { ...realSystem, clock }));
}

const job = (name, priority = 0) => ({ name, priority, trigger: "test", request: "{}" });

test("sixteen workers claim 200 jobs, and each runs once", async () => {
  const workers = await queues(16);
  const added = [];
  for (let index = 0; index < 200; index++) added.push((await workers[0].add(job(`job ${index}`))).id);
  const claimed = await Promise.all(
    workers.map(async (queue) => {
      const ids = [];
      for (let next = await queue.claim(); next; next = await queue.claim()) {
        ids.push(next.id);
        await setImmediate();
        expect(await queue.finish(next, "succeeded", "")).toBe(true);
      }
      return ids;
    }),
  );
  expect(claimed.every((ids) => ids.length > 0)).toBe(true);
  expect(claimed.flat().sort()).toEqual(added.sort());
});

test("a lease that runs out passes the job on, and fences off its first holder", async () => {
  let now = 0;
  const [queue] = await queues(1, { ...realSystem.clock, now: () => now });
  await queue.add(job("a"));
  await queue.add(job("a"));
  const first = await queue.claim();
  expect(await queue.claim()).toBeUndefined();
  now += leaseMs;
  const second = await queue.claim();
  expect(second).toMatchObject({ id: first.id, attempt: 2 });
  expect([await queue.renew(first), await queue.finish(first, "succeeded", ""), await queue.renew(second)]).toEqual([
    false,
    false,
    true,
  ]);
});

test("a worker takes the most urgent first, within its concurrency", async () => {
  const [queue] = await queues(1);
  for (const [name, priority] of Object.entries({ low: 3, urgent: 0, normal: 2, high: 1 }))
    await queue.add(job(name, priority));
  const stop = new AbortController();
  const order = [];
  let [active, most] = [0, 0];
  const attempt = async (claimed) => {
    most = Math.max(most, ++active);
    if (order.push(claimed.name) === 4) stop.abort();
    await setImmediate();
    await queue.finish(claimed, "succeeded", "");
    active--;
  };
  await new JobRunner(
    queue,
    { system: realSystem, loops: new Loops(realSystem, console), ...asSoleProcess() },
    {
      concurrency: 2,
      drainMs: 60_000,
      paused: async () => [],
      attempt,
      onError: expect.unreachable,
    },
  ).run(stop.signal);
  expect([order, most, active]).toEqual([["urgent", "high", "normal", "low"], 2, 0]);
});

test("the last tick of a long outage is found without visiting each", () => {
  let calls = 0;
  const next = (after) => ++calls && everyTimetable(1000)(after);
  expect(lastTick(next, 0, 4e12 + 999)).toBe(4e12);
  expect(calls).toBeLessThan(200);
});
