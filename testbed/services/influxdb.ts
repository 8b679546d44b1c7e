import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** InfluxDB 1, with its default of an fsync for each write, and a database `bench`. */
export async function startInfluxdb(site: Site): Promise<{ url: string; server: Server }> {
  const program = findProgram({ name: "influxd", debian: "influxdb" });
  const server = new Server(site, "SIGKILL");
  const [port, adminPort] = [await freePort(), await freePort()];
  const { folder } = server;
  const lines = [
    // Debian's build renames the switch for usage reports, so it is set under both names.
    ...["reporting-disabled = true", "reporting-enabled = false", `bind-address = "127.0.0.1:${adminPort}"`],
    ...["[meta]", `dir = "${folder}/meta"`, "[data]", `dir = "${folder}/data"`, `wal-dir = "${folder}/wal"`],
    ...["[monitor]", "store-enabled = false", "[http]", `bind-address = "127.0.0.1:${port}"`, "log-enabled = false"],
  ];
  const url = `http://127.0.0.1:${port}`;
  const create = async (): Promise<boolean> =>
    (await fetch(`${url}/query?q=CREATE+DATABASE+bench`, { method: "POST" })).ok;
  await server.start(program, ["run", "-config", server.put("influxdb.conf", lines.join("\n"))], create);
  return { url, server };
}
