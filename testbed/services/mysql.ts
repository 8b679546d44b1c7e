import path from "node:path";
import mysql from "mysql2/promise";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface MysqlServer {
  /** As root, who needs no password, in the database `plant`. */
  url: string;
  /** Runs statements on a new connection. If the last is a SELECT, returns its rows as the server prints them. */
  sql(text: string): Promise<(string | null)[][]>;
  restart(): Promise<void>;
}

async function run(uri: string, sql: string): Promise<(string | null)[][]> {
  const connection = await mysql.createConnection({ uri, multipleStatements: true, charset: "utf8mb4" });
  const [results] = await connection
    .query({ sql, rowsAsArray: true, typeCast: (field) => field.string("utf8") })
    .finally(() => connection.end());
  const last = /^(SELECT|SHOW)/.test(sql) ? results : [results].flat().at(-1);
  return Array.isArray(last) ? (last as string[][]) : [];
}

async function start(server: Server, daemon: string, settings: string[]): Promise<MysqlServer> {
  const port = await freePort();
  const root = `mysql://root@127.0.0.1:${port}`;
  const network = [`--port=${port}`, "--bind-address=127.0.0.1", `--socket=${path.join(server.folder, "socket")}`];
  const quick = ["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"];
  const launch = (): Promise<void> =>
    server.start(daemon, [...settings, ...network, ...quick], () =>
      run(root, "CREATE DATABASE IF NOT EXISTS plant CHARACTER SET utf8mb4"),
    );
  await launch();
  return {
    url: `${root}/plant`,
    sql: (text) => run(`${root}/plant`, text),
    restart: () => server.stop("SIGTERM").then(launch),
  };
}

/** With a binary log of rows, and otherwise as it comes. The package of this name on conda-forge is only a driver. */
export async function startMariadb(site: Site): Promise<MysqlServer> {
  const find = (name: string): string => findProgram({ name, debian: "mariadb-server-core" });
  const [daemon, setUp] = [find("mariadbd"), find("mariadb-install-db")];
  // The script that sets it up needs this, which Debian packs with the client.
  findProgram({ name: "my_print_defaults", debian: "mariadb-client-core" });
  const server = new Server(site, "SIGKILL");
  const shared = ["--no-defaults", `--datadir=${path.join(server.folder, "data")}`, "--innodb-log-file-size=8M"];
  await server.run(setUp, [...shared, "--auth-root-authentication-method=normal", "--skip-test-db"]);
  return start(server, daemon, [...shared, "--skip-name-resolve", "--log-bin=binlog", "--binlog-format=ROW"]);
}

/** MySQL 8, whose defaults include a binary log of rows. */
export async function startMysql(site: Site): Promise<MysqlServer> {
  const daemon = findProgram({ name: "mysqld", conda: "mysql-server=8", onlyOwn: true, forAnyUser: true });
  const server = new Server(site, "SIGKILL");
  const shared = ["--no-defaults", `--datadir=${path.join(server.folder, "data")}`, "--innodb-redo-log-capacity=8M"];
  await server.run(daemon, [...shared, "--initialize-insecure"]);
  return start(server, daemon, [...shared, "--mysqlx=OFF", "--performance-schema=OFF"]);
}
