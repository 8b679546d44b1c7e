import type { Command } from "commander";
import { addOperationCommands } from "../operations/commands.js";

import { addProvenanceCommands } from "./provenance/commands.js";
import { addQueryCommand } from "./query/command.js";
import { addUpkeepCommands } from "./upkeep/commands.js";

export function addEngineCommands(program: Command): void {
  addQueryCommand(program);
  addProvenanceCommands(program);
  addUpkeepCommands(program);
  addOperationCommands(program);
}
