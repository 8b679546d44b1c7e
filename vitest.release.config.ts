import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["testbed/release/**/*.test.ts"],
    globalSetup: "testbed/release/build.ts",
    testTimeout: 300_000,
    hookTimeout: 300_000,
    maxWorkers: 2,
    env: { AWS_EC2_METADATA_DISABLED: "true", NODE_EXTRA_CA_CERTS: "" },
  },
});
