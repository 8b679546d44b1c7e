import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { codeOf, Fault } from "../../../protocol/fault.js";
import { stateFolder } from "../folders.js";

/**
 * Takes the directory's lock and returns its release, or `undefined` while another process has it.
 * Node has no `flock`; SQLite's file lock is the same thing, and also dies with its process.
 */
export function tryLock(dir: string): (() => void) | undefined {
  // A replica begins as a directory with only its settings.
  fs.mkdirSync(stateFolder(dir), { recursive: true, mode: 0o700 });
  const database = new Database(path.join(stateFolder(dir), "lock"), { timeout: 0 });
  try {
    database.pragma("journal_mode = MEMORY");
    database.exec("BEGIN EXCLUSIVE");
    return () => void database.close();
  } catch (error) {
    database.close();
    if (codeOf(error) === "SQLITE_BUSY") return undefined;
    throw error;
  }
}

/** For work that cannot go through a running daemon. */
export function lockOut(dir: string): () => void {
  const unlock = tryLock(dir);
  if (unlock) return unlock;
  throw new Fault("usage", "already_running", `A running process holds ${dir}.`, "Stop the daemon first.");
}
