import fs from "node:fs";
import path from "node:path";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface Broker {
  /** Open to anyone. */
  url: string;
  /** TLS, for the user `plant` with the password `secret`. `ca` is the path of its certificate. */
  secureUrl: string;
  ca: string;
  /** Stops it in good order, which keeps its sessions, and starts it again. */
  restart(): Promise<void>;
  /** The same, but it comes back with no sessions. */
  forget(): Promise<void>;
}

export async function startMosquitto(site: Site): Promise<Broker> {
  const find = (name: string): string => findProgram({ name, debian: "mosquitto", conda: "mosquitto" });
  const server = new Server(site);
  const [port, securePort] = [await freePort(), await freePort()];
  await server.run(find("mosquitto_passwd"), ["-b", "-c", "passwords", "plant", "secret"]);
  await server.makeCertificate();
  const lines = [
    ...["per_listener_settings true", "persistence true", "max_queued_messages 0", "set_tcp_nodelay true"],
    ...[`listener ${port} 127.0.0.1`, "allow_anonymous true"],
    ...[`listener ${securePort} 127.0.0.1`, "password_file passwords", "certfile cert.pem", "keyfile key.pem"],
  ];
  const config = server.put("mosquitto.conf", `${lines.join("\n")}\n`);
  const start = (): Promise<void> => server.start(find("mosquitto"), ["-c", config], securePort);
  await start();
  return {
    url: `mqtt://127.0.0.1:${port}`,
    secureUrl: `mqtts://127.0.0.1:${securePort}`,
    ca: path.join(server.folder, "cert.pem"),
    async forget() {
      await server.stop();
      fs.rmSync(path.join(server.folder, "mosquitto.db"));
      await start();
    },
    restart: () => server.stop().then(start),
  };
}
