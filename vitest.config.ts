import fs from "node:fs";
import os from "node:os";
import { defineConfig } from "vitest/config";

/** Nodes sync every write, which proves nothing here: the simulator is what cuts the power. A container's is too small. */
const memory = "/dev/shm";
const room = fs.existsSync(memory) && fs.statfsSync(memory);
const TMPDIR = room && room.bavail * room.bsize > 4e9 ? memory : os.tmpdir();

export default defineConfig({
  test: {
    include: ["{protocol,src,spoke,hub,testbed}/**/*.test.ts"],
    exclude: ["**/*.services.test.ts", "**/*.scale.test.ts", "testbed/release/**"],
    // Tests start real processes. These limits catch a hang; they measure nothing.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // Files share a worker's loaded modules, so a test must put back whatever global it changes.
    isolate: false,
    setupFiles: ["testbed/harness/setup.ts"],
    // Each of the many child processes would parse these as it starts.
    env: { NODE_EXTRA_CA_CERTS: "", TMPDIR },
  },
});
