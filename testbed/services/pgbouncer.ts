import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** PgBouncer, by default in transaction mode with one connection that all its clients share. Returns its URL. */
export async function startPgBouncer(site: Site, serverUrl: string, changes: string[] = []): Promise<string> {
  const program = findProgram({ name: "pgbouncer", debian: "pgbouncer", conda: "pgbouncer" });
  const [server, url, port] = [new Server(site), new URL(serverUrl), await freePort()];
  const settings = [
    ...["[databases]", `* = host=${url.hostname} port=${url.port} user=${url.username}`],
    ...["[pgbouncer]", "listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir ="],
    ...["auth_type = any", "pool_mode = transaction", "default_pool_size = 1", ...changes],
  ];
  await server.start(program, [server.put("pgbouncer.ini", settings.join("\n"))], port);
  url.port = String(port);
  return url.href;
}
