import path from "node:path";
import Database from "better-sqlite3";
import type { SimDisk } from "../disk.js";
import { haltedMessage } from "../life.js";
import { diskOf } from "./stage.js";

const pageBytes = 4096;
const disks = new WeakMap<Database.Database, SimDisk>();
const states = new WeakMap<SimDisk, Database.Database>();

/** The connection of the node that is running on this disk. */
export function stateOn(disk: SimDisk): Database.Database | undefined {
  const database = states.get(disk);
  return database?.open ? database : undefined;
}

function adopt(database: Database.Database): void {
  if (!database.open) throw new Error(haltedMessage);
  const disk = disks.has(database) ? undefined : diskOf(database.name);
  if (!disk) return;
  disks.set(database, disk);
  if (database.name === path.join(disk.root, "state/hubward.db")) states.set(disk, database);
  // Closing rolls back an open transaction, as a crash does.
  disk.owner?.life.onEnd(() => database.close());
}

function beforeStatement({ database, readonly, source }: Database.Statement): void {
  if (!database.open) throw new Error(haltedMessage);
  const disk = disks.get(database);
  if (!disk || !(database.inTransaction ? source === "commit" : !readonly)) return;
  disk.owner?.step();
  if (disk.free >= pageBytes) return;
  if (database.inTransaction) database.exec("rollback");
  throw new Database.SqliteError("database or disk is full", "SQLITE_FULL");
}

/** SQLite is real, and its commits are taken to be atomic and durable. A machine can fail, or be full, before each. */
export function simulateState(): void {
  function intercept<T>(prototype: object, name: string, before: (self: T) => void): void {
    const original = Reflect.get(prototype, name);
    Reflect.set(prototype, name, function (this: T, ...args: unknown[]) {
      before(this);
      return original.apply(this, args);
    });
  }
  const statement = Object.getPrototypeOf(new Database(":memory:").prepare("select 1"));
  for (const name of ["pragma", "prepare"]) intercept(Database.prototype, name, adopt);
  for (const name of ["run", "all"]) intercept(statement, name, beforeStatement);
}
