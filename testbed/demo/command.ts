import type { Command } from "commander";
import { action } from "../../src/cli/cli.js";

export function addDemoCommand(program: Command): void {
  program
    .command("demo [files...]")
    .description("run a hub and three spokes in a temporary folder, on this machine's readings or on these CSV files")
    .action(action(async (cli, files: string[]) => (await import("./demo.js")).demo(cli, files)));
}
