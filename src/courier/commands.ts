import type { Command } from "commander";

export function addDriveCommands(_program: Command): void {}
