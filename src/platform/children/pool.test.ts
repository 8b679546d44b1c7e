import { expect, onTestFinished, test, vi } from "vitest";
import { Child, stopping } from "./child.js";
import { ChildPool } from "./pool.js";

function poolOf(options) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const program = { path: "spoke/page/series/main.js", nodeFlags: [], died: stopping };
  const pool = new ChildPool(() => new Child(program), { idleMs: 1000, ...options });
  onTestFinished(() => {
    vi.useRealTimers();
    return pool.close();
  });
  return pool;
}

test.each([true, false])("a spare child ends while another has steady work (keepsOne: %s)", (keepsOne) => {
  const pool = poolOf({ keepsOne });
  const [spare, busy] = [pool.take(), pool.take()];
  pool.giveBack(spare);
  pool.giveBack(busy);
  for (let job = 0; job < 10; job++) {
    vi.advanceTimersByTime(300);
    pool.giveBack(pool.take());
  }
  expect([spare, busy].map(({ ended }) => Boolean(ended))).toEqual([true, false]);
  vi.advanceTimersByTime(5000);
  expect(Boolean(busy.ended)).toBe(!keepsOne);
});

test("a long job is not ended, and the child kept ready beside it goes once it is over", () => {
  const pool = poolOf({ keepsOne: true });
  const [ready, other] = [pool.take(), pool.take()];
  pool.giveBack(ready);
  pool.giveBack(other);
  const busy = pool.take();
  vi.advanceTimersByTime(5000);
  expect([ready, busy].map(({ ended }) => Boolean(ended))).toEqual([false, false]);
  pool.giveBack(busy);
  vi.advanceTimersByTime(1000);
  expect([ready, busy].map(({ ended }) => Boolean(ended))).toEqual([true, false]);
});
