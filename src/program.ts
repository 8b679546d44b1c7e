import { Command, Option } from "commander";
import { Fault } from "../protocol/fault.js";
import { Cli, roleHeadings } from "./cli/cli.js";
import { addCompletionCommand } from "./cli/commands/completion.js";
import { addDriveCommands } from "./cli/commands/drive.js";
import { addNodeCommands } from "./cli/commands/node.js";
import { addPipelineCommands } from "./cli/commands/pipelines.js";
import { addQueryCommand } from "./cli/commands/query.js";
import { addReleaseCommands } from "./cli/commands/release.js";
import { addTokenCommands } from "./cli/commands/tokens.js";
import { useRoles } from "./node/roles.js";
import { description, version } from "./platform/package.js";

useRoles({
  hub: async () => (await import("../hub/role.js")).hubRole,
  spoke: async () => (await import("../spoke/role.js")).spokeRole,
});

/** Runs one command line. It prints its answer, and leaves a failure in `process.exitCode`. */
export async function runCommand(args: string[]): Promise<void> {
  const program = new Command("hubward")
    .description(description)
    .version(version)
    .addOption(new Option("--dir <path>", "the node's directory").env("HUBWARD_DIR"))
    .option("--json", "print JSON")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => {} })
    .exitOverride((error) => {
      if (error.exitCode === 0 || error.code === "commander.help") return;
      throw new Fault("usage", "bad_usage", error.message.replace(/^error: /, ""), "Add --help to see the usage.");
    });

  program.commandsGroup("On both roles:");
  const init = program.command("init").description("make a directory a hub or a spoke");
  addNodeCommands(program);
  addTokenCommands(program);
  addQueryCommand(program);
  program.commandsGroup("Pipelines, on both roles:");
  addPipelineCommands(program);
  // Loading the roles' commands takes longer than `status` itself, and a daemon would keep them in memory.
  const [asked] = new Command().option("--dir [path]").option("--json").parseOptions(args).operands;
  const isWanted = (): boolean => !program.commands.some((one) => one !== init && one.name() === asked);
  program.commandsGroup(roleHeadings.hub);
  if (isWanted()) (await import("../hub/commands.js")).addHubCommands(program, init);
  program.commandsGroup(roleHeadings.spoke);
  if (isWanted()) (await import("../spoke/commands.js")).addSpokeCommands(program, init);
  program.commandsGroup("Anywhere:");
  addDriveCommands(program);
  addReleaseCommands(program);
  if (isWanted()) (await import("../testbed/demo/command.js")).addDemoCommand(program);
  addCompletionCommand(program);
  program.helpCommand("help [command]", "show a command's usage");

  await program
    .parseAsync(args, { from: "user" })
    .catch((error: unknown) => new Cli(undefined, args.includes("--json")).abort(error));
}
