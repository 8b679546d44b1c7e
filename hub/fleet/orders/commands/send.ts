import path from "node:path";
import type { Command } from "commander";
import { Fault, parseOr } from "../../../../protocol/fault.js";
import { orderFileName } from "../../../../protocol/orders.js";
import { actionOn, type Cli } from "../../../../src/cli/cli.js";
import { formatBytes } from "../../../../src/platform/text/format.js";
import type { Given } from "../give.js";
import { ordersRoute } from "../routes.js";
import { type AimOptions, aimOf, aimOptions, givenText, openToSend, uploadFile } from "./aim.js";

async function send(cli: Cli, source: string, options: AimOptions & { as?: string }): Promise<void> {
  const aim = aimOf(options);
  const name = parseOr(orderFileName, options.as ?? path.basename(source), (problem) => {
    return new Fault("usage", "bad_usage", `Its name in the inbox ${problem}.`, "Give it another with --as NAME.");
  });
  const file = { name, ...(await uploadFile(cli, openToSend(source))) };
  const given = await cli.call<Given>("POST", `${ordersRoute}/send`, { file, ...aim, dry_run: options.dryRun });
  const what = `inbox/${name} (${formatBytes(file.size)}) as version ${given.version} to`;
  cli.print(given, givenText(given, ["send", "Ordered"], what));
}

export function addSendCommand(program: Command): void {
  aimOptions(program.command("send <file>"))
    .description("deliver a file, such as a model or a lookup table, to spokes' inbox/")
    .option("--as <name>", "its name in the inbox, which may have folders")
    .action(actionOn("hub", send));
}
