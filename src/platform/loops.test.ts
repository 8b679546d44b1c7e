import { expect, test } from "vitest";
import { Loops } from "./loops.js";
import { Wakeup } from "./system/clock.js";
import { realSystem } from "./system/system.js";

/** Runs a turn for each outcome on a clock that only notes its waits. `seen` is the report before each turn. */
async function play(loop, outcomes) {
  const [waits, logged, seen] = [[], [], []];
  const clock = { ...realSystem.clock, sleep: async (ms) => void waits.push(Math.round(ms)) };
  const system = { ...realSystem, clock, random: () => Buffer.from([255, 255]) };
  const loops = new Loops(system, { error: (_fields, message) => logged.push(message) });
  const stop = new AbortController();
  await loops.repeat({ job: "sweep", ...loop }, stop.signal, async () => {
    seen.push((await loops.vitals()).problems);
    const outcome = outcomes.shift();
    if (outcomes.length === 0) stop.abort();
    if (outcome instanceof Error) throw outcome;
    return outcome;
  });
  return { waits, logged, seen };
}

test("a loop waits its period, or what a turn asks for", async () => {
  const { waits } = await play({ everyMs: 100, firstMs: 7 }, [undefined, 25, undefined]);
  expect(waits).toEqual([7, 100, 25, 100]);
});

test("a failing loop backs off, logs its error once, and is a problem until a turn succeeds", async () => {
  const failures = Array(4).fill(new Error("no room"));
  const { waits, logged, seen } = await play({ everyMs: 100, retryMs: [10, 50] }, [...failures, undefined, undefined]);
  expect(waits).toEqual([10, 20, 40, 50, 100, 100]);
  expect(logged).toEqual([expect.stringMatching(/^cannot sweep: .*no room/)]);
  expect(seen.map((problems) => problems.length)).toEqual([0, 0, 0, 1, 1, 0]);
});

test("a loop that is woken without pause still waits after a failure", async () => {
  const wakeup = Object.assign(new Wakeup(realSystem.clock), { wait: async () => true });
  const failures = Array(4).fill(new Error("no room"));
  const { waits } = await play({ everyMs: 0, wakeup, retryMs: [500, 30_000] }, failures);
  expect(waits).toEqual([500, 1000, 1000]);
  const patient = { everyMs: 0, wakeup, retryMs: [500, 30_000], waitsOutRetries: true };
  expect((await play(patient, Array(4).fill(new Error("no room")))).waits).toEqual([500, 1000, 2000]);
});
