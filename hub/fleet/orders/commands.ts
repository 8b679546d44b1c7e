import type { Command } from "commander";
import { addAskCommand } from "./ask-command.js";
import { addDeployCommand } from "./deploy-command.js";
import { addFetchCommand } from "./fetch-command.js";
import { addOrdersCommand } from "./orders-command.js";
import { addSendCommand } from "./send-command.js";

export function addDeployCommands(program: Command): void {
  for (const add of [addDeployCommand, addSendCommand, addAskCommand, addOrdersCommand, addFetchCommand]) add(program);
}
