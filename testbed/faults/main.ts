import { Command, Option } from "commander";
import { Site } from "../harness/site.js";
import { type Crashes, crash } from "./crashes.js";
import { soak } from "./soak.js";
import { type Audit, isClean } from "./traffic.js";

/** Prints the totals as a line of JSON. Daemons, mounts and loop devices go even if the run is interrupted. */
async function report(run: (site: Site) => Promise<Audit>): Promise<void> {
  const site = new Site();
  const interrupt = (): void => void site.close().finally(() => process.exit(130));
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    const result = await run(site);
    console.log(JSON.stringify(result));
    if (!isClean(result)) process.exitCode = 1;
  } finally {
    await site.close();
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}

const program = new Command("faults").description("Real faults, against real daemons under load.");

function addCrashes(name: string, kind: Crashes["kind"], description: string, count: number): void {
  program
    .command(name)
    .description(description)
    .option("--count <n>", "how many on each role", Number, count)
    .option("--seed <n>", "for the traffic and the moments", Number, 1)
    .addOption(new Option("--role <role>", "only this role").choices(["hub", "spoke"]))
    .action(async (options: Pick<Crashes, "count" | "seed"> & Partial<Crashes>) => {
      for (const role of options.role ? [options.role] : (["spoke", "hub"] as const)) {
        await report((site) => crash(site, { ...options, role, kind }));
      }
    });
}

addCrashes("kills", "kill", "kill -9 at random moments", 200);
addCrashes("power-cuts", "power_cut", "cut the power of an ext4 image on a loop device (needs root)", 50);
program
  .command("soak")
  .description("watch memory and file handles under a steady load")
  .option("--minutes <n>", "for how long", Number, 60)
  .action(({ minutes }: { minutes: number }) => report((site) => soak(site, minutes)));

await program.parseAsync();
