import { execFileSync } from "node:child_process";
import path from "node:path";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface Mailpit {
  port: number;
  /** A route of its HTTP API, below `/api/v1/`. */
  ask(route: string): Promise<unknown>;
}

/** An SMTP server that wants TLS and the login `hub@example.test`, `letmein`. Its certificate is signed by itself. */
export async function startMailpit(site: Site, { tls = "starttls", host = "127.0.0.1" } = {}): Promise<Mailpit> {
  const program = findProgram({ name: "mailpit", conda: "mailpit" });
  const server = new Server(site, "SIGKILL", true);
  const [port, webPort] = [await freePort(), await freePort()];
  const [cert, key] = [path.join(server.folder, "cert.pem"), path.join(server.folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mail.test".split(" ");
  execFileSync("openssl", [...request, "-out", cert, "-keyout", key], { stdio: "ignore" });
  const ask = async (route: string): Promise<unknown> =>
    (await fetch(`http://127.0.0.1:${webPort}/api/v1/${route}`)).json();
  const args = [
    ...["--smtp", `${host}:${port}`, "--listen", `127.0.0.1:${webPort}`, "--database", `${server.folder}/mail.db`],
    ...["--disable-version-check", "--smtp-disable-rdns", "--smtp-allowed-recipients", "@example\\.test$"],
    ...["--smtp-tls-cert", cert, "--smtp-tls-key", key, `--smtp-require-${tls}`],
    ...["--smtp-auth-file", server.put("logins", "hub@example.test:letmein\n")],
  ];
  await server.start(program, args, () => ask("messages"));
  return { port, ask };
}
