import fs from "node:fs";
import path from "node:path";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export type Trino = (sql: string) => Promise<{ rows: unknown[][]; splits: number; rowsRead: number }>;

/** Trino with its Iceberg plugin alone, and the catalog `hubward` with these properties. */
export async function startTrino(site: Site, catalog: Record<string, string>): Promise<Trino> {
  const prefix = path.resolve(findProgram({ name: "trino-server", conda: "trino-server" }), "../..");
  const home = path.join(prefix, "opt/trino-server");
  const server = new Server(site, "SIGKILL", true);
  const url = `http://127.0.0.1:${await freePort()}`;
  const properties = (values: object): string =>
    Object.entries(values)
      .map((pair) => pair.join("="))
      .join("\n");
  for (const folder of ["plugin", "etc/catalog"]) fs.mkdirSync(path.join(server.folder, folder), { recursive: true });
  fs.symlinkSync(path.join(home, "plugin/iceberg"), path.join(server.folder, "plugin/iceberg"));
  server.put("etc/catalog/hubward.properties", properties(catalog));
  const config = {
    ...{ "node.environment": "test", "node.internal-address": "127.0.0.1", "node.bind-ip": "127.0.0.1" },
    ...{ "http-server.http.port": new URL(url).port, "discovery.uri": url, "plugin.dir": "plugin" },
  };
  const args = [
    "-Xmx2G",
    "-XX:TieredStopAtLevel=1",
    `-Dconfig=${server.put("etc/config.properties", properties(config))}`,
  ];

  const query: Trino = async (sql) => {
    const headers = { "x-trino-user": "test" };
    const rows: unknown[][] = [];
    type Page = {
      nextUri?: string;
      data?: unknown[][];
      error?: { message: string };
      stats: { totalSplits: number; processedRows: number };
    };
    for (let reply = await fetch(`${url}/v1/statement`, { method: "POST", headers, body: sql }); ; ) {
      const { nextUri, data = [], error, stats } = (await reply.json()) as Page;
      if (error) throw new Error(`Trino: ${error.message}`);
      rows.push(...data);
      if (!nextUri) return { rows, splits: stats.totalSplits, rowsRead: stats.processedRows };
      reply = await fetch(nextUri, { headers });
    }
  };
  const isReady = async (): Promise<unknown> => (await query("SELECT * FROM system.runtime.nodes")).rows.length > 0;
  await server.start(
    path.join(prefix, "bin/java"),
    [...args, "-cp", `${home}/lib/*`, "io.trino.server.TrinoServer"],
    isReady,
  );
  return query;
}
