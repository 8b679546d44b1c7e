import { expect, test } from "vitest";
import { parseYaml } from "./yaml.js";

test("a lone CR ends a line", () => {
  expect(parseYaml("a: 1\rb:\r  c: 2\r").toJS()).toEqual({ a: 1, b: { c: 2 } });
});

test("a no-break space is an error in the layout, and not in quoted text", () => {
  expect(parseYaml("a: 1\nlog.level:\u00a0warn\n").errors).toMatchObject([
    { message: expect.stringMatching(/no-break space.*line 2/) },
  ]);
  expect(parseYaml("a: |\n  b:\u00a0c\n").errors).toEqual([]);
});
