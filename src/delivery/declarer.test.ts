import { expect, test } from "vitest";
import { declaration, declarationLimits } from "../../protocol/declaration.js";
import { fitted } from "./declarer.js";

test("holds that outgrow a header become one that keeps back at least as much", () => {
  const many = Array.from({ length: 300 }, (_, at) => ({
    ...{ reason: "scheduled", name: `pipeline-${at}`, tables: [`plant.table_${at}`], since: 5000 - at },
  }));
  const failing = { reason: "failing", name: "pumps", tables: ["plant.pumps"], since: 9000, detail: "é".repeat(900) };
  const holds = fitted([...many, failing]);
  expect(holds).toEqual([
    { reason: "failing", name: "pumps", tables: ["plant.pumps"], since: 9000 },
    { reason: "scheduled", name: "pipeline-0 and 299 more", since: 4701 },
  ]);
  expect(declaration.parse({ through: 1, holds: fitted([failing]) }).holds?.[0]?.detail).toHaveLength(
    declarationLimits.detail,
  );
});
