import { expect, test } from "vitest";
import { fuzz, targets } from "./targets.js";

test.for(Object.entries(await targets()))(
  "the parser of %s answers each changed input with a result or a fault",
  async ([, target]) => {
    await expect(fuzz(target, 1, 1500)).resolves.toBeTypeOf("number");
  },
);
