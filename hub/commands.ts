import type { Command } from "commander";
import { action } from "../src/cli/cli.js";
import { becomeOwner } from "../src/cli/directory.js";
import { serveCommand } from "../src/config/service.js";
import { realSystem } from "../src/system/system.js";
import { addImportCommands } from "./courier/commands.js";
import { addDeployCommands } from "./deploy/commands.js";
import { addEngineCommands } from "./engine/commands.js";
import { addForkCommands } from "./heal/commands.js";
import { addSpokesCommands } from "./registry/commands.js";
import { addKeyCommands } from "./registry/key-commands.js";
import { addMigrateCommand } from "./replicas/migrate/command.js";

export function addHubCommands(program: Command, init: Command): void {
  init
    .command("hub")
    .description("make a hub, and print its admin token")
    .option("--id <id>", "the hub's name (default: a random one)")
    .option("--url <url>", "where spokes will reach it")
    .action(
      action(async (cli, options: { id?: string; url?: string }) => {
        const { initHub } = await import("./init.js");
        becomeOwner(cli.dir);
        const hub = await initHub(cli.dir, realSystem, options);
        const lines = [
          `Made hub ${hub.hub_id} in ${hub.dir}.`,
          `Admin token, shown only now: ${hub.admin_token}`,
          "Keep a copy of its master key (secrets.yaml): the hub does not start without it.",
          `Next: \`${serveCommand(hub.dir)}\`, and \`hubward spokes add ID\` for each device.`,
        ];
        cli.print(hub, lines.join("\n"));
      }),
    );
  addSpokesCommands(program);
  addKeyCommands(program);
  addForkCommands(program);
  addImportCommands(program);
  addEngineCommands(program);
  addDeployCommands(program);
  addMigrateCommand(program);
}
