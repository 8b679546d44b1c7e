import { expect, test } from "vitest";
import { Misfit } from "../../src/table/types.js";
import { fuzz } from "./fuzz.js";
import { targets } from "./targets.js";

test.for(Object.entries(await targets()))(
  "the parser of %s reads its sample, and answers each changed input with a result or a fault",
  async ([, target]) => {
    expect(await fuzz(target, 1, 1500)).toBeLessThan(1500);
  },
);

test("fuzzing fails a parser that refuses everything, finds nothing, reads only its sample or crashes", async () => {
  const sample = Buffer.from("one two");
  const fuzzed = (read) => fuzz({ sample, items: 2, read }, 1, 100);
  const refuse = () => {
    throw new Misfit("refused");
  };
  await expect(fuzzed(refuse)).rejects.toThrow("refused");
  await expect(fuzzed(() => 0)).rejects.toThrow("found 0 of the 2");
  await expect(fuzzed((bytes) => (bytes.equals(sample) ? 2 : refuse()))).rejects.toThrow("only 0 of 100");
  await expect(fuzzed((bytes) => (bytes.equals(sample) ? 2 : JSON.parse("{")))).rejects.toThrow("broke the parser");
});
