import fs from "node:fs";
import path from "node:path";
import { stateFolder } from "../platform/folders.js";

const longestSocketPath = 100;
const openFolders = new Map<string, number>();

/** Where the process that holds a node's lock answers commands. Only the node's user can enter that folder. */
export function socketPath(dir: string): string {
  const folder = stateFolder(dir);
  const direct = path.join(folder, "hubward.sock");
  if (Buffer.byteLength(direct) <= longestSocketPath) return direct;
  // The kernel cuts a longer socket path short, so reach the folder through a descriptor.
  const descriptor = openFolders.get(folder) ?? fs.openSync(folder, "r");
  openFolders.set(folder, descriptor);
  return `/proc/self/fd/${descriptor}/hubward.sock`;
}
