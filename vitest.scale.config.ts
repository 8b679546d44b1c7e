import { defineConfig } from "vitest/config";

export default defineConfig({
  // The first run installs Trino, which is 1.6 GB.
  test: { include: ["testbed/**/*.scale.test.ts"], hookTimeout: 900_000, testTimeout: 900_000 },
});
