import fs from "node:fs";
import path from "node:path";
import type { RoleName } from "./file.js";
import { variableFor } from "./secret-variable.js";

/** Where the files in systemd/ put a role's service. */
export interface PackagedService {
  role: RoleName;
  /** Of its unit and its user. */
  name: string;
  dir: string;
  environmentFile: string;
  secretsFolder: string;
}

/** Where packages are installed. As for dpkg, DPKG_ROOT names another root, such as an image's. */
export const packageRoot = (env: NodeJS.ProcessEnv): string => path.resolve(env.DPKG_ROOT || "/");

export function installedServices(root = "/"): PackagedService[] {
  return (["spoke", "hub"] as const)
    .map((role) => ({
      role,
      name: `hubward-${role}`,
      dir: path.join(root, `var/lib/hubward-${role}`),
      environmentFile: path.join(root, `etc/hubward/${role}.env`),
      secretsFolder: path.join(root, `etc/hubward/${role}-secrets`),
    }))
    .filter(({ dir, secretsFolder }) => fs.existsSync(dir) || fs.existsSync(secretsFolder));
}

/** The service whose directory this is, or is in. */
export function serviceAt(dir: string): PackagedService | undefined {
  const real = (folder: string): string => (fs.existsSync(folder) ? fs.realpathSync(folder) : folder);
  return installedServices().find((service) => `${real(dir)}/`.startsWith(`${real(service.dir)}/`));
}

/** `NAME=value` lines as systemd reads them. Node's own parser would end a password at a `#`. */
function readVariables(file: string): [name: string, value: string][] {
  const text = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
  const unescaped = (value: string, escapes: RegExp): string =>
    value.replace(escapes, (_, character: string) => (character === "\n" ? "" : character));
  const assignment = /^[ \t]*(\w+)[ \t]*=[ \t]*(?:'([^']*)'|"((?:\\[\s\S]|[^"\\])*)"|((?:\\[\s\S]|[^\\\n])*))/gm;
  return [...text.matchAll(assignment)].map(([, name = "", single, double, bare = ""]) => [
    name,
    single ?? (double === undefined ? unescaped(bare.trimEnd(), /\\([\s\S])/g) : unescaped(double, /\\(["\\`$\n])/g)),
  ]);
}

/** The variables and secrets that systemd gives the service, all as variables. */
export function serviceEnvironment({ environmentFile, secretsFolder }: PackagedService): Record<string, string> {
  const names = fs.existsSync(secretsFolder) ? fs.readdirSync(secretsFolder) : [];
  const secrets = names
    .filter((name) => fs.statSync(path.join(secretsFolder, name), { throwIfNoEntry: false })?.isFile())
    .map((name) => [variableFor(name), fs.readFileSync(path.join(secretsFolder, name), "utf8").trim()]);
  return Object.fromEntries([...secrets, ...readVariables(environmentFile)]);
}

/** What to tell a user to run in order to start this directory's daemon. */
export function serveCommand(dir: string): string {
  const service = serviceAt(dir);
  return service ? `sudo systemctl start ${service.name}` : "hubward serve";
}
