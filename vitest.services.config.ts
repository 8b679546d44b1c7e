import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{protocol,src,spoke,hub,testbed}/**/*.services.test.ts"],
    // A hook may have to install its server first, and two installs cannot run at once.
    fileParallelism: false,
    hookTimeout: 600_000,
    testTimeout: 180_000,
    env: { AWS_EC2_METADATA_DISABLED: "true", NODE_EXTRA_CA_CERTS: "" },
  },
});
