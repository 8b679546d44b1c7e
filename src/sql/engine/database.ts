import fs from "node:fs";
import { type DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { literal } from "../quote.js";

export interface Limits {
  /** Bytes. */
  memory: number;
  spill: number;
  /** The folders that hold the tables' files. */
  readable: string[];
  /** A folder for spilled data and files being written. */
  scratch: string;
}

/** DuckDB, fenced into the node's data folders. The guard on each statement is the first fence, and this the second. */
async function open({ memory, spill, readable, scratch }: Limits): Promise<DuckDBInstance> {
  fs.mkdirSync(scratch, { recursive: true });
  const instance = await DuckDBInstance.create(":memory:", {
    memory_limit: `${memory}B`,
    temp_directory: scratch,
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
    allow_persistent_secrets: "false",
    enable_external_file_cache: "false",
  });
  const connection = await instance.connect();
  // As an option above, the limit on spilling would be reported but not enforced.
  await connection.run(`
    SET max_temp_directory_size = '${spill}B';
    SET GLOBAL TimeZone = 'UTC';
    SET allowed_directories = [${[...readable, scratch].map(literal)}];
    SET enable_external_access = false;
    SET lock_configuration = true`);
  connection.closeSync();
  return instance;
}

/** After an internal error, which one odd file can cause, an instance refuses all further work. */
async function isSound(instance: DuckDBInstance): Promise<boolean> {
  const connection = await instance.connect();
  try {
    await connection.run("SELECT 1");
    return true;
  } catch {
    return false;
  } finally {
    connection.closeSync();
  }
}

/** One instance at a time, which is never shared between token scopes. */
export class Database {
  #current?: { scope: string; instance: Promise<DuckDBInstance> };

  constructor(readonly limits: Limits) {}

  /** `scope` is empty for a caller who may see everything. */
  async connect(scope = ""): Promise<DuckDBConnection> {
    if (this.#current?.scope !== scope || !(await isSound(await this.#current.instance))) {
      const old = this.#current;
      this.#current = { scope, instance: open(this.limits) };
      (await old?.instance)?.closeSync();
    }
    return (await this.#current.instance).connect();
  }

  async use<T>(work: (connection: DuckDBConnection) => Promise<T>): Promise<T> {
    const connection = await this.connect();
    return work(connection).finally(() => connection.closeSync());
  }
}
