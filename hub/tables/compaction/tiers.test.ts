import { expect, test } from "vitest";
import { topTier } from "../catalog/schema.js";
import { type Candidate, chooseMerges } from "./tiers.js";

const layout = { width: 0, fields: [] };

test("half a year of hourly rounds rewrites each row a few times, and leaves few files", () => {
  let files: Candidate[] = [];
  let written = 0;
  const hours = 24 * 182;
  for (let hour = 0; hour < hours; hour++) {
    const now = Date.UTC(2026, 0, 1, hour, 30);
    for (let file = 0; file < 4; file++) files.push({ size: 1, tier: 0, max_time: now, added_at: now, layout });
    const mergeable = files.filter(({ tier }) => tier < topTier);
    for (const inputs of chooseMerges(mergeable, now, false)) {
      const most = (key: "tier" | "max_time" | "added_at") => Math.max(...inputs.map((input) => input[key]));
      const size = inputs.reduce((sum, input) => sum + input.size, 0);
      const merged = { size, tier: most("tier") + 1, max_time: most("max_time"), added_at: most("added_at"), layout };
      files = [...files.filter((file) => !inputs.includes(file)), merged];
      written += size;
    }
  }
  expect(written / (hours * 4)).toBeLessThanOrEqual(topTier);
  expect(files.filter(({ max_time }) => max_time < Date.UTC(2026, 5, 1))).toHaveLength(5);
  expect(files.length).toBeLessThan(40);
});
