import { EventEmitter, setMaxListeners } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { pino } from "pino";
import { Fault } from "../../protocol/fault.js";
import { pluginsNamedIn, usePlugins } from "../pipeline/plugins/plugins.js";
import { addTokenRoutes } from "../platform/auth/routes.js";
import { Tokens, tokenSchema } from "../platform/auth/tokens.js";
import { dataFolder, stateFolder, workFolder } from "../platform/folders.js";
import { Api } from "../platform/http/api.js";
import { Loops } from "../platform/loops.js";
import type { BaseNode, Node, Role } from "../platform/module.js";
import { RecentLog } from "../platform/recent-log.js";
import type { Service } from "../platform/service.js";
import { Secrets } from "../platform/settings/secrets.js";
import { loadSettings } from "../platform/settings/settings.js";
import type { Migrated } from "../platform/state/state.js";
import { Storage } from "../platform/storage/storage.js";
import type { System } from "../platform/system/system.js";
import { openModules, settingsSchema } from "./modules.js";
import { addNodeRoutes } from "./routes.js";

export const schemasOf = (role: Role): Migrated[] => [tokenSchema, role, ...role.modules];

async function makeFolders(dir: string, { disk }: System): Promise<void> {
  const changed = [
    ...disk.makeFolder(stateFolder(dir), 0o700),
    ...disk.makeFolder(workFolder(dir), 0o700),
    ...disk.makeFolder(dataFolder(dir)),
    ...disk.makeFolder(path.join(dir, "pipelines")),
  ];
  if (changed.length > 0) await disk.sync(dir);
  if (fs.statSync(workFolder(dir)).dev !== fs.statSync(dataFolder(dir)).dev) {
    const message = `${dataFolder(dir)} and ${workFolder(dir)} are on different filesystems, so files cannot be moved atomically.`;
    throw new Fault("usage", "split_directory", message, `Keep all of ${dir} on one filesystem.`);
  }
}

/** Opens a node's directory. The caller holds its lock, and calls `closeNode` when done. */
export async function openNode<N extends Node>(role: Role<N>, dir: string, system: System, quiet = false): Promise<N> {
  await usePlugins(dir, pluginsNamedIn(dir, system.env));
  const settings = loadSettings(dir, settingsSchema(role), system.env);
  await makeFolders(dir, system);
  const isQuiet = quiet && settings.log.level !== "debug";
  const recentLog = new RecentLog();
  function write(line: string): void {
    if (!isQuiet) process.stderr.write(line);
    recentLog.add(line);
  }
  const log = pino(
    {
      level: isQuiet ? "silent" : settings.log.level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    { write },
  );
  const loops = new Loops(system, log);
  loops.items.rememberIn(stateFolder(dir));
  const services: Service[] = [loops];
  const storage = await Storage.open({ dir, role: role.name, system, log, loops, services }, settings.storage);
  services.push(storage);
  const secrets = new Secrets(dir, system);
  const { db, coordination } = await role.openState({ dir, system, secrets, log }, schemasOf(role), settings);
  const tokens = new Tokens(db, system);
  const base: BaseNode = {
    dir,
    role: role.name,
    id: settings.id,
    settings,
    system,
    secrets,
    log,
    recentLog,
    db,
    coordination,
    loops,
    storage,
    tokens,
    api: new Api(role.name, tokens, log),
    events: new EventEmitter(),
    services,
  };
  try {
    const node = await role.open(base, settings);
    for await (const service of openModules(role.modules, node, settings)) services.push(service);
    addNodeRoutes(node);
    addTokenRoutes(node.api, tokens);
    return node;
  } catch (error) {
    await closeNode(base);
    throw error;
  }
}

/** Starts the background services. Each runs until `signal` aborts. */
export function runServices(node: BaseNode, signal: AbortSignal): (Promise<void> | undefined)[] {
  // Every service waits on it.
  setMaxListeners(0, signal);
  return node.services.map((service) => service.run?.(signal));
}

export async function closeNode(node: BaseNode): Promise<void> {
  for (const service of node.services.toReversed()) await service.close?.();
  await node.db.destroy();
}
