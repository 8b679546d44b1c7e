import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** nginx in front of these servers in turn, with its own defaults for all else. Returns its URL. */
export async function startNginx(site: Site, urls: string[]): Promise<string> {
  const server = new Server(site);
  const port = await freePort();
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `daemon off; pid nginx.pid; error_log stderr; events { worker_connections 2048; }
    http {
      access_log off; ${folders.join(" ")}
      upstream hubs { ${urls.map((url) => `server ${new URL(url).host};`).join(" ")} }
      server { listen 127.0.0.1:${port}; location / { proxy_pass http://hubs; } }
    }`;
  const program = findProgram({ name: "nginx", debian: "nginx-light", conda: "nginx" });
  await server.start(program, ["-p", server.folder, "-e", "stderr", "-c", server.put("nginx.conf", config)], port);
  return `http://127.0.0.1:${port}`;
}
