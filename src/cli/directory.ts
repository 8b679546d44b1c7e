import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const serviceDirectories = ["/var/lib/hubward-spoke", "/var/lib/hubward-hub"];

/** The packaged service's directory where there is one, else the user's own. */
export function defaultDirectory(): string {
  const userState = process.env.XDG_STATE_HOME || path.join(os.homedir(), ".local/state");
  return serviceDirectories.find((dir) => fs.existsSync(dir)) ?? path.join(userState, "hubward");
}

/** Under sudo, becomes the directory's owner, so that no file is left that the service cannot open. */
export function becomeOwner(dir: string): void {
  const owner = fs.statSync(dir, { throwIfNoEntry: false });
  if (!owner || owner.uid === 0 || process.getuid?.() !== 0) return;
  process.setgroups?.([owner.gid]);
  process.setgid?.(owner.gid);
  process.setuid?.(owner.uid);
}
