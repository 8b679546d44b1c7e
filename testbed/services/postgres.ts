import path from "node:path";
import pg from "pg";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface PostgresServer {
  /** As the superuser, who needs no password. Every other user needs one. */
  url: string;
  /** Runs statements on a new connection, and returns the last one's rows as text. */
  sql(text: string): Promise<(string | null)[][]>;
  /** Makes an empty database, and returns its URL. */
  database(): Promise<string>;
  /** Stops it with no checkpoint, as a crash would, and starts it again. */
  crash(): Promise<void>;
  stop(): Promise<void>;
  start(): Promise<void>;
  /** Turns on TLS, and returns the file of its self-signed certificate. */
  secure(): Promise<string>;
  /** Starts a second server that follows this one. */
  standby(): Promise<{ url: string; promote(): Promise<void> }>;
  /** The path of one of its programs. */
  tool(name: string): string;
}

/** The machine's own, or a `version` from conda-forge. */
export async function startPostgres(site: Site, version?: number): Promise<PostgresServer> {
  const from = version
    ? { conda: `postgresql=${version}`, onlyOwn: true, forAnyUser: true }
    : { debian: "postgresql", conda: "postgresql" };
  const programs = path.dirname(findProgram({ name: "initdb", ...from }));
  const tool = (name: string): string => path.join(programs, name);
  const server = new Server(site, "SIGQUIT");
  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;

  async function sql(text: string): Promise<(string | null)[][]> {
    const client = new pg.Client({ connectionString: url, types: { getTypeParser: () => String } });
    await client.on("error", () => {}).connect();
    const results = await client.query({ text, rowMode: "array" }).finally(() => client.end());
    return [results].flat().at(-1)?.rows ?? [];
  }

  await server.run(tool("initdb"), ["--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C", "data"]);
  server.put(
    "data/pg_hba.conf",
    "host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n",
  );
  const settings = [`port=${port}`, "listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical"];
  const args = ["-D", "data", ...[...settings, "max_replication_slots=50", "fsync=off"].flatMap((one) => ["-c", one])];
  const start = (): Promise<void> => server.start(tool("postgres"), args, () => sql("SELECT 1"));
  await start();
  let databases = 0;
  async function database(): Promise<string> {
    const name = `hub${++databases}`;
    await sql(`CREATE DATABASE ${name}`);
    return url.replace(/postgres$/, name);
  }
  async function secure(): Promise<string> {
    const { certificate, key } = await server.makeCertificate();
    for (const setting of [`ssl_cert_file = '${certificate}'`, `ssl_key_file = '${key}'`, "ssl = on"])
      await sql(`ALTER SYSTEM SET ${setting}`);
    await server.stop("SIGINT").then(start);
    return certificate;
  }
  async function standby(): ReturnType<PostgresServer["standby"]> {
    const [second, own] = [new Server(site, "SIGQUIT"), await freePort()];
    await second.run(tool("pg_basebackup"), ["-d", url, "-D", "data", "-R", "--checkpoint=fast", "--no-sync"]);
    const isUp = (): Promise<boolean> =>
      second.run(tool("pg_isready"), ["-h", "127.0.0.1", "-p", `${own}`]).then(() => true);
    await second.start(tool("postgres"), [...args, "-c", `port=${own}`], isUp);
    const promote = (): Promise<void> => second.run(tool("pg_ctl"), ["promote", "-D", "data"]);
    return { url: url.replace(`:${port}`, `:${own}`), promote };
  }
  return {
    url,
    sql,
    database,
    secure,
    standby,
    tool,
    start,
    stop: () => server.stop(),
    crash: () => server.stop().then(start),
  };
}
