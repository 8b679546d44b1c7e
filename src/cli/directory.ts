import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { codeOf, Fault } from "../../protocol/fault.js";
import { type RoleName, settingsFile } from "../platform/settings/file.js";
import {
  installedServices,
  type PackagedService,
  serviceAt,
  serviceEnvironment,
} from "../platform/settings/service.js";
import { userName } from "../platform/system/user.js";
import { takenInput } from "./standard-input.js";

/** What a command says of the node that it is for. */
export interface Purpose {
  role?: RoleName;
  /** It makes the node, which is not there yet. */
  creates?: boolean;
}

/** The packaged service's directory where there is one, else the user's own. */
export function defaultDirectory({ role, creates }: Purpose, services = installedServices()): string {
  const nodes = services.filter(({ dir }) => fs.existsSync(settingsFile(dir)));
  const fits = (service: PackagedService): boolean => role === undefined || service.role === role;
  if (role === undefined && nodes.length > 1) {
    const remedy = `Add ${nodes.map(({ dir }) => `--dir ${dir}`).join(" or ")}, or set HUBWARD_DIR.`;
    throw new Fault("usage", "which_node", "This machine has both a hub and a spoke.", remedy);
  }
  const service = creates ? services.find(fits) : (nodes.find(fits) ?? nodes[0] ?? services.find(fits));
  return service?.dir ?? path.join(process.env.XDG_STATE_HOME || path.join(os.homedir(), ".local/state"), "hubward");
}

/** The user that this command has turned into, if it has. */
let became: string | undefined;

/**
 * Under sudo, becomes the directory's owner, so that no file is left that the service cannot open. For a packaged
 * service it first takes the variables and secrets that systemd would give the daemon, which only root can read.
 */
export function becomeOwner(dir: string): void {
  if (process.getuid?.() !== 0) return;
  const service = serviceAt(dir);
  if (service) {
    // Made here and now, a deleted directory would be root's.
    if (!fs.existsSync(service.dir)) execFileSync("systemd-tmpfiles", ["--create", `${service.name}.conf`]);
    for (const [name, value] of Object.entries(serviceEnvironment(service))) process.env[name] ??= value;
  }
  const owner = fs.statSync(service?.dir ?? dir, { throwIfNoEntry: false });
  if (!owner || owner.uid === 0) return;
  try {
    takeGroups(owner);
    process.setuid?.(owner.uid);
  } catch (error) {
    if (codeOf(error) !== "ERR_INVALID_STATE") throw error;
    startAgainAs(owner, dir);
  }
  became = userName();
  // Most of the program loads on first use.
  const self = fileURLToPath(import.meta.url);
  if (fs.existsSync(self)) return;
  const message = `${dir} belongs to ${became}, who cannot read the program in ${path.dirname(self)}.`;
  throw new Fault("usage", "no_permission", message, "Install Hubward and Node where every user can read them.");
}

/** The owner's other groups are what let it write to drives and read logs. */
function takeGroups({ uid, gid }: fs.Stats): void {
  try {
    // Node has this call, and its types do not.
    (process as unknown as { initgroups(user: number, group: number): void }).initgroups(uid, gid);
  } catch (error) {
    if (codeOf(error) !== "ERR_UNKNOWN_CREDENTIAL") throw error;
    process.setgroups?.([gid]);
  }
  process.setgid?.(gid);
}

/**
 * A Node 20 that uses the system's libuv, as Debian's does, refuses to change its user (CVE-2024-22017). There the whole
 * command runs again in a process that starts as the owner.
 */
function startAgainAs({ uid, gid }: fs.Stats, dir: string): never {
  const remedy = `Run the command with \`sudo -u '#${uid}'\`.`;
  const refusal = new Fault("usage", "no_permission", `This Node cannot become the owner of ${dir}.`, remedy);
  const input = takenInput();
  if (input === undefined && process.stdin.readableDidRead) throw refusal;
  const groups = spawnSync("id", [String(uid)]).status === 0 ? "--init-groups" : "--clear-groups";
  const owner = [`--reuid=${uid}`, `--regid=${gid}`, groups, "--pdeathsig=TERM"];
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { error, status } = spawnSync("setpriv", [...owner, ...command], {
    input,
    stdio: [input === undefined ? "inherit" : "pipe", "inherit", "inherit"],
  });
  if (error) throw refusal;
  process.exit(status ?? 1);
}

/** Says who was refused, which under sudo is not whom the user expects. */
export function explainRefusal(fault: Fault, dir: string | undefined): Fault {
  if (fault.code !== "no_permission" || !fault.cause || dir === undefined) return fault;
  const reworded = (remedy: string): Fault => new Fault(fault.kind, fault.code, fault.message, remedy);
  if (became) return reworded(`The command runs as ${became}, who owns ${dir}. Give that user access to the path.`);
  const isOthers = fs.existsSync(dir) && fs.statSync(dir).uid !== process.getuid?.();
  if (!isOthers || !fault.message.includes(dir)) return fault;
  return reworded(`${dir} belongs to another user. Run the command with sudo, or name your own directory with --dir.`);
}
