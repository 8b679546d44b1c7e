import type { Command } from "commander";
import { actionOn } from "../../../src/cli/cli.js";
import { aimOptions } from "../orders/commands/aim.js";
import type { UpgradeOptions } from "./upgrade.js";

export function addUpgradeCommand(program: Command): void {
  const collect = (file: string, files: string[] = []): string[] => [...files, file];
  aimOptions(program.command("upgrade <package>"))
    .description("have spokes install a signed .deb, sending only what differs from theirs")
    .option("--base <package>", "a package that spokes have now, if the hub lacks it; repeat it for several", collect)
    .option("--whole", "send the whole package to spokes whose own the hub lacks")
    .action(
      actionOn("hub", async (cli, file: string, options: UpgradeOptions) =>
        (await import("./upgrade.js")).upgrade(cli, file, options),
      ),
    );
}
