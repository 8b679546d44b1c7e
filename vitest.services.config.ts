import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{protocol,src,spoke,hub,testbed}/**/*.services.test.ts"],
    // They mostly wait for servers.
    maxWorkers: 3,
    // These catch a hang. A test or a hook may have to install its server first, after another has.
    hookTimeout: 600_000,
    testTimeout: 600_000,
    env: { AWS_EC2_METADATA_DISABLED: "true", NODE_EXTRA_CA_CERTS: "" },
  },
});
