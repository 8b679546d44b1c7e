import type { Command } from "commander";
import { addQueryCommand } from "./query/command.js";

export function addEngineCommands(program: Command): void {
  addQueryCommand(program);
}
