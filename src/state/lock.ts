import path from "node:path";
import Database from "better-sqlite3";
import { codeOf } from "../../protocol/fault.js";
import { stateFolder } from "./state.js";

/**
 * Takes the directory's lock and returns its release, or `undefined` while another process has it.
 * Node has no `flock`; SQLite's file lock is the same thing, and also dies with its process.
 */
export function tryLock(dir: string): (() => void) | undefined {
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
