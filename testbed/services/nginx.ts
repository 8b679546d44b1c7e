import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** nginx in front of these servers in turn, with its own defaults for all else. `tls` is self-signed. Returns its URL. */
export async function startNginx(site: Site, urls: string[], { tls = false } = {}): Promise<string> {
  const server = new Server(site);
  const port = await freePort();
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const own = tls && (await server.makeCertificate());
  const listen = own ? `${port} ssl; ssl_certificate ${own.certificate}; ssl_certificate_key ${own.key}` : port;
  const config = `daemon off; pid nginx.pid; error_log stderr; events { worker_connections 2048; }
    http {
      access_log off; ${folders.join(" ")}
      upstream hubs { ${urls.map((url) => `server ${new URL(url).host};`).join(" ")} }
      server { listen 127.0.0.1:${listen}; location / { proxy_pass http://hubs; } }
    }`;
  const program = findProgram({ name: "nginx", debian: "nginx-light", conda: "nginx" });
  await server.start(program, ["-p", server.folder, "-e", "stderr", "-c", server.put("nginx.conf", config)], port);
  return `${tls ? "https" : "http"}://127.0.0.1:${port}`;
}
