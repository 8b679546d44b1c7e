import fs from "node:fs";
import YAML from "yaml";
import { Fault, parseOr } from "../../protocol/fault.js";
import { initialBundleSettings } from "../delivery/drives/defaults.js";
import type { Role } from "../platform/module.js";
import { settingsFile } from "../platform/settings/file.js";
import { Secrets } from "../platform/settings/secrets.js";
import { writeDurably } from "../platform/system/disk.js";
import type { System } from "../platform/system/system.js";
import { settingsSchema } from "./modules.js";

/** Writes a new node's secrets and settings. The settings go last: they are what makes the directory a node. */
export async function createNode(
  role: Role,
  dir: string,
  system: System,
  settings: Record<string, unknown>,
  secrets: Record<string, string>,
): Promise<void> {
  if (fs.existsSync(settingsFile(dir))) {
    const remedy = "Name another directory with --dir.";
    throw new Fault("usage", "already_initialized", `${dir} is already a Hubward directory.`, remedy);
  }
  const all = { role: role.name, ...settings, ...initialBundleSettings };
  parseOr(settingsSchema(role), all, (problem) => new Fault("usage", "bad_config", problem, "Correct that value."));
  for (const folder of system.disk.makeFolder(dir)) await system.disk.sync(folder);
  await new Secrets(dir, system).store(secrets);
  const header = "# `hubward config show` lists every setting. Secrets belong in secrets.yaml.\n";
  await writeDurably(system.disk, settingsFile(dir), header + YAML.stringify(all));
}
