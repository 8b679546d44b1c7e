import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Command } from "commander";
import { haltedMessage } from "./life.js";
import { installPlatform } from "./platform/install.js";
import { removeTree } from "./platform/real-files.js";
import { enrol, simulate } from "./simulate.js";
import { day } from "./steps/step.js";
import { World } from "./world.js";

const { seed: first, ...options } = new Command("sim")
  .description("Runs the real hub and spokes through seeded faults, and checks the promises.")
  .option("--seed <n>", "the first seed", Number, 1)
  .option("--count <n>", "how many seeds", Number, 1)
  .option("--step <n>", "from one seed to the next; every fifth seed has tables", Number, 1)
  .option("--trace", "print all that happens, and the nodes' logs")
  .option("--digests", "print each seed's digest, which is the same on every replay")
  .option("--bail", "stop at the first seed that breaks a promise")
  .parse()
  .opts<{ seed: number; count: number; step: number; trace?: true; digests?: true; bail?: true }>();

// Memory is several times quicker than a disk, and nothing here needs to last.
const root = fs.realpathSync(fs.mkdtempSync(`${fs.existsSync("/dev/shm") ? "/dev/shm" : os.tmpdir()}/hubward-sim-`));
process.chdir(root);
const folder = path.join(root, "world");
let world: World | undefined;
let interrupted = false;
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => {
    interrupted = true;
  });
}
process.on("exit", () => removeTree(root));
process.on("unhandledRejection", (error: Error) => {
  if (!String(error).includes(haltedMessage)) world?.fail(`A rejection would end a daemon: ${error?.stack ?? error}`);
});
// Standard error carries the nodes' logs into the trace.
process.on("uncaughtExceptionMonitor", console.log);

await installPlatform(root);
const images = await enrol(folder);
const totals = { seeds: 0, failed: [] as number[], days: 0, counts: {} as Record<string, number> };
for (let seed = first; totals.seeds < options.count && !interrupted; seed += options.step) {
  world = new World(folder, seed, options.trace && console.log);
  await simulate(world, seed, images);
  totals.seeds++;
  totals.days += Math.round(world.timeline.now / day);
  for (const [kind, count] of world.counts) totals.counts[kind] = (totals.counts[kind] ?? 0) + count;
  if (options.digests) console.log(`seed ${seed}: digest ${world.digest}`);
  if (!world.failure) continue;
  console.log(`seed ${seed}: ${world.failure}`);
  totals.failed.push(seed);
  if (options.bail) break;
}
const { user, system } = process.cpuUsage();
console.log(JSON.stringify({ first, ...totals, cpu_seconds: Math.round((user + system) / 1e6) }));
process.exitCode = totals.failed.length > 0 ? 1 : 0;
