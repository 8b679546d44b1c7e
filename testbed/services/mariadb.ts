import path from "node:path";
import mysql from "mysql2/promise";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface MariadbServer {
  /** As root, who needs no password, in the database `plant`. */
  url: string;
  sql(text: string): Promise<unknown>;
}

export async function startMariadb(site: Site): Promise<MariadbServer> {
  const find = (name: string): string => findProgram({ name, debian: "mariadb-server-core", conda: "mariadb" });
  const [daemon, setUp] = [find("mariadbd"), find("mariadb-install-db")];
  // The script that sets it up needs this, which Debian packs with the client.
  findProgram({ name: "my_print_defaults", debian: "mariadb-client-core", conda: "mariadb" });
  const server = new Server(site, "SIGKILL");
  const port = await freePort();
  const root = `mysql://root@127.0.0.1:${port}`;

  async function run(uri: string, text: string): Promise<unknown> {
    const connection = await mysql.createConnection({ uri, multipleStatements: true });
    return (await connection.query(text).finally(() => connection.end()))[0];
  }

  const shared = ["--no-defaults", `--datadir=${path.join(server.folder, "data")}`, "--innodb-log-file-size=8M"];
  await server.run(setUp, [...shared, "--auth-root-authentication-method=normal", "--skip-test-db"]);
  const network = [`--port=${port}`, "--bind-address=127.0.0.1", `--socket=${path.join(server.folder, "socket")}`];
  await server.start(daemon, [...shared, ...network, "--skip-name-resolve"], () =>
    run(root, "CREATE DATABASE IF NOT EXISTS plant CHARACTER SET utf8mb4"),
  );
  return { url: `${root}/plant`, sql: (text) => run(`${root}/plant`, text) };
}
