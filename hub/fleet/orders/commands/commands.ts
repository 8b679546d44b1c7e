import type { Command } from "commander";
import { addAskCommand } from "./ask.js";
import { addDeployCommand } from "./deploy.js";
import { addFetchCommand } from "./fetch.js";
import { addOrdersCommand } from "./orders.js";
import { addSendCommand } from "./send.js";

export function addDeployCommands(program: Command): void {
  for (const add of [addDeployCommand, addSendCommand, addAskCommand, addOrdersCommand, addFetchCommand]) add(program);
}
