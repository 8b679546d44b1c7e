import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** Returns its address. */
export async function startNodeExporter(site: Site): Promise<{ address: string; server: Server }> {
  const name = "prometheus-node-exporter";
  const [server, port] = [new Server(site, "SIGKILL"), await freePort()];
  const address = `127.0.0.1:${port}`;
  // The collectors that ask other services over the system bus are left out.
  const options = [`--web.listen-address=${address}`, "--no-collector.systemd"];
  await server.start(findProgram({ name, debian: name }), options, port);
  return { address, server };
}

/** Scrapes `target` each second, and writes what it finds to `url`. Returns its own URL. */
export async function startPrometheus(site: Site, target: string, url: string, token: string): Promise<string> {
  const program = findProgram({ name: "prometheus", debian: "prometheus", conda: "prometheus" });
  const [server, port] = [new Server(site, "SIGKILL"), await freePort()];
  const config = {
    global: { scrape_interval: "1s" },
    scrape_configs: [{ job_name: "node", static_configs: [{ targets: [target] }] }],
    remote_write: [{ url, authorization: { credentials: token }, queue_config: { batch_send_deadline: "200ms" } }],
  };
  const file = server.put("prometheus.yml", JSON.stringify(config));
  const options = [`--config.file=${file}`, "--storage.tsdb.path=data", `--web.listen-address=127.0.0.1:${port}`];
  await server.start(program, options, port);
  return `http://127.0.0.1:${port}`;
}
