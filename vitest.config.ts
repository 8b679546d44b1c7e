import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{protocol,src,spoke,hub,testbed}/**/*.test.ts"],
    exclude: ["**/*.services.test.ts", "**/*.scale.test.ts"],
    // Tests start real processes. These limits catch a hang; they measure nothing.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // Each of the many child processes would parse these as it starts.
    env: { NODE_EXTRA_CA_CERTS: "" },
  },
});
