import { expect, test } from "vitest";
import { free, freeIfWhole } from "./buffers.js";

test("a buffer that has its memory to itself is emptied, and a part of one is left alone", () => {
  const whole = Buffer.alloc(1 << 20, 7);
  freeIfWhole(whole.subarray(1));
  expect(whole.at(-1)).toBe(7);
  freeIfWhole(whole);
  expect(whole.length).toBe(0);
});

test("the pool that small buffers share is never freed", () => {
  const [one, other] = [Buffer.from("one"), Buffer.from("other")];
  free(one);
  expect(`${one} ${other}`).toBe("one other");
});
