import { expect, test } from "vitest";
import { parseExpression } from "./parse.js";

const nested = {
  sums: (depth) => `a${" + 1".repeat(depth)}`,
  negations: (depth) => `${"NOT ".repeat(depth)}a`,
  calls: (depth) => `${"abs(".repeat(depth)}a${")".repeat(depth)}`,
  cases: (depth) => `${"CASE WHEN b THEN ".repeat(depth)}a${" END".repeat(depth)}`,
};

test.for(Object.keys(nested))("%s nest 100 deep, and far more is refused by cause", async (kind) => {
  expect(await parseExpression(nested[kind](100))).toBeDefined();
  for (const depth of [1000, 20_000]) await expect(parseExpression(nested[kind](depth))).rejects.toThrow("too deeply");
  expect(await parseExpression("a")).toBeDefined();
});

test("an interval that is too long to be exact is refused", async () => {
  await expect(parseExpression("a + INTERVAL '99999999 weeks'")).rejects.toThrow("too long");
});
