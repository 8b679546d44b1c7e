import type { Command } from "commander";
import { action } from "../src/cli/cli.js";
import { becomeOwner } from "../src/cli/directory.js";
import { serveCommand } from "../src/platform/settings/service.js";
import { realSystem } from "../src/platform/system/system.js";
import { addDeployCommands } from "./fleet/orders/commands/commands.js";
import { addSpokesCommands } from "./fleet/registry/commands.js";
import { addKeyCommands } from "./fleet/registry/key-commands.js";
import { addRerunCommands } from "./fleet/reruns/commands.js";
import { addUpgradeCommand } from "./fleet/upgrade/command.js";
import { addMcpCommand } from "./mcp/command.js";
import { addOperationCommands } from "./operations/commands.js";
import { addEraseCommand } from "./operations/erasure/commands.js";
import { addColumnCommands } from "./query/columns/commands.js";
import { addProvenanceCommands } from "./query/provenance/commands.js";
import { addViewCommands } from "./query/views/commands.js";
import { addImportCommands } from "./receive/drives/commands.js";
import { addMigrateCommand } from "./replicas/migrate/command.js";
import { addCompactionCommands } from "./tables/compaction/commands.js";
import { addForkCommands } from "./tables/repair/commands.js";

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
  addProvenanceCommands(program);
  addColumnCommands(program);
  addViewCommands(program);
  addMcpCommand(program);
  addCompactionCommands(program);
  addEraseCommand(program);
  addOperationCommands(program);
  addDeployCommands(program);
  addUpgradeCommand(program);
  addRerunCommands(program);
  addMigrateCommand(program);
}
