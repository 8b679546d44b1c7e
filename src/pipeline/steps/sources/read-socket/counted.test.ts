import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { feedSyslog } from "./counted.js";

test.each([1, 7, 5000, 1e6])("counted messages and then lines are the same in chunks of %i bytes", async (size) => {
  const long = `<1>${"x".repeat(70_000)}`;
  const text = `6 <1>a\nb${size > 7 ? `${long.length} ${long}` : ""}4 <1>c\n<1>d\n12 <1>e`;
  const chunks = Array.from({ length: Math.ceil(text.length / size) }, (_, at) =>
    text.slice(at * size, (at + 1) * size),
  );
  const [good, bad] = [[], []];
  const feed = { bytes: (bytes) => good.push(`${bytes}`), bad: (_, reason) => bad.push(reason) };
  await feedSyslog(Readable.from(chunks.map((chunk) => Buffer.from(chunk))), feed);
  expect(good).toEqual(["<1>a\nb", "<1>c", "<1>d"]);
  expect(bad).toEqual([...(size > 7 ? [expect.stringContaining("longer")] : []), expect.stringContaining("middle")]);
});
