import type { Command } from "commander";
import { addOperationCommands } from "./operations/commands.js";
import { addQueryCommand } from "./query/command.js";
import { addProvenanceCommands } from "./query/provenance/commands.js";
import { addUpkeepCommands } from "./tables/compaction/commands.js";

export function addEngineCommands(program: Command): void {
  addQueryCommand(program);
  addProvenanceCommands(program);
  addUpkeepCommands(program);
  addOperationCommands(program);
}
