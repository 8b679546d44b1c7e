import fs from "node:fs";
import os from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Nodes sync every write, which proves nothing here: the simulator is what cuts the power. A container's is too small. */
const memory = "/dev/shm";
const room = fs.existsSync(memory) && fs.statfsSync(memory);
const TMPDIR = fs.mkdtempSync(`${room && room.bavail * room.bsize > 4e9 ? memory : os.tmpdir()}/test-`);
// One test runs as another user, and one that fails may leave its folder behind.
fs.chmodSync(TMPDIR, 0o755);
process.on("exit", () => fs.rmSync(TMPDIR, { recursive: true, force: true }));

/** On a fresh clone Vitest judges a file by its size, and would leave these short, slow ones to run alone at the end. */
const slow = /(sim|main-job|kills|processes|hostile|commands|model)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).sort((a, b) => Number(slow.test(b.moduleId)) - Number(slow.test(a.moduleId)));
  }
}

export default defineConfig({
  test: {
    include: ["{protocol,src,spoke,hub,testbed}/**/*.test.ts"],
    exclude: ["**/*.services.test.ts", "**/*.scale.test.ts", "testbed/release/**"],
    // Tests start real processes. These limits catch a hang; they measure nothing.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // One more than two cores, since tests of timeouts and slow links mostly wait.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    execArgv: ["--min-semi-space-size=32"],
    // Files share a worker's loaded modules, so a test must put back whatever global it changes.
    isolate: false,
    setupFiles: ["testbed/harness/setup.ts"],
    // Each of the many child processes would parse these as it starts.
    env: { AWS_EC2_METADATA_DISABLED: "true", NODE_EXTRA_CA_CERTS: "", TMPDIR },
  },
});
