import fs from "node:fs/promises";
import { Fault } from "../../../protocol/fault.js";
import type { Store } from "../../store/store.js";

/** The files that are not there to be read. They must have been lent. */
export async function absentAmong<File extends { location: string }>(store: Store, files: File[]): Promise<File[]> {
  const absent: File[] = [];
  for (const file of files) await fs.access(store.pathOf(file.location)).catch(() => absent.push(file));
  return absent;
}

/** An empty folder is what a disk that is not mounted looks like. No file is to blame for that. */
export async function folderAway(store: Store, absent: { location: string }[]): Promise<Fault | undefined> {
  for (const top of new Set(absent.map(({ location }) => location.split("/", 1)[0] as string))) {
    if (!top || !store.uriOf(top).startsWith("file:")) continue;
    const folder = store.pathOf(top);
    if ((await fs.readdir(folder).catch(() => [])).length > 0) continue;
    const message = `The hub's folder ${folder} is missing, empty or closed to this user, so its files cannot be read.`;
    const what = "Mount it or put it back. If its files are gone for good, run `hubward verify --repair`.";
    return new Fault("integrity", "unreadable_file", message, what);
  }
  return undefined;
}
