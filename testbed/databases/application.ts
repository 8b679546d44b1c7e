// The owner's application, which writes all through a test. The test fails if one of its statements does.
import { setTimeout } from "node:timers/promises";
import mysql from "mysql2/promise";
import pg from "pg";
import { afterEach, beforeEach, expect } from "vitest";

interface Connection {
  query(sql: string): Promise<unknown>;
  end(): Promise<void>;
}

export interface Application {
  /** Stops it while a server is down. */
  without(work: () => Promise<unknown>): Promise<void>;
}

const writes = [
  "INSERT INTO application VALUES (1, 0)",
  "UPDATE application SET n = n + 1 WHERE id = 1",
  "DELETE FROM application WHERE id = 1",
];

/** PostgreSQL checks that a published table has a replica identity even where no row matches. */
async function writeToEveryTable(client: pg.Client): Promise<void> {
  const sql =
    "SELECT DISTINCT relid::regclass::text AS name FROM pg_publication_rel, LATERAL (SELECT prrelid AS relid UNION SELECT relid FROM pg_partition_tree(prrelid)) t";
  for (const { name } of (await client.query(sql)).rows) await client.query(`DELETE FROM ONLY ${name} WHERE false`);
}

async function connect(url: string): Promise<Connection> {
  if (url.startsWith("mysql")) return mysql.createConnection(url);
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  return client;
}

/** It takes turns between its `urls`, such as a server's and its pooler's. */
export function applicationBeside(urls: () => string[]): Application {
  let stop = async (): Promise<void> => {};
  async function start(): Promise<void> {
    const connections = await Promise.all(urls().map(connect));
    await connections[0]?.query("CREATE TABLE IF NOT EXISTS application (id int PRIMARY KEY, n int)");
    const failures: string[] = [];
    const note = (error: Error): void => void failures.push(error.message);
    let isWriting = true;
    const writing = (async () => {
      for (let turn = 0; isWriting || turn < connections.length; turn++) {
        for (const sql of writes) await connections[turn % connections.length]?.query(sql).catch(note);
        await setTimeout(20);
      }
    })();
    stop = async () => {
      isWriting = false;
      await writing;
      for (const connection of connections) {
        if (connection instanceof pg.Client) await writeToEveryTable(connection).catch(note);
        await connection.end();
      }
      expect(failures, "the application's statements").toEqual([]);
    };
  }
  beforeEach(start);
  afterEach(() => stop());
  return { without: (work) => stop().then(work).then(start) };
}
