import fs from "node:fs";
import http from "node:http";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { codeOf, Fault } from "../../protocol/fault.js";
import type { Host } from "../node/host.js";
import { socketPath } from "../node/socket.js";
import type { Role } from "../platform/module.js";
import { realSystem } from "../platform/system/system.js";

const nobodyThere = new Set(["ENOENT", "ECONNREFUSED", "ECONNRESET", "EPIPE"]);
const patienceMs = 120_000;

/** A command's line to the one process that holds a node: its daemon, another command, or this command itself. */
export class Connection {
  // One socket stays open throughout, which tells a command that hosts the node not to leave yet.
  readonly #agent = new http.Agent({ keepAlive: true });
  /** Set when this process holds the node. */
  host?: Host;

  private constructor(private readonly dir: string) {}

  /** In `daemon` mode this process must become the host, so it waits for a passing command and refuses a daemon. */
  static async open(
    dir: string,
    role: () => Promise<Role>,
    mode: "daemon" | "command",
    giveUp?: AbortSignal,
  ): Promise<Connection> {
    fs.mkdirSync(`${dir}/state`, { recursive: true, mode: 0o700 });
    const connection = new Connection(dir);
    for (let waited = 0; waited < patienceMs; waited += 100) {
      const holder = await connection.#greet();
      if (holder && mode === "command") return connection;
      connection.#agent.destroy();
      if (holder?.url) {
        const message = `A daemon already serves ${dir}, on ${holder.url}.`;
        throw new Fault("usage", "already_running", message, "Stop it first, or name another directory with --dir.");
      }
      const { host } = await import("../node/host.js");
      connection.host = await host(await role(), dir, realSystem, mode, false, giveUp);
      if (connection.host) return connection;
      await setTimeout(100);
    }
    const remedy = "Wait for the other hubward process to end, or stop it.";
    throw new Fault("unavailable", "directory_locked", `Another process holds ${dir}.`, remedy);
  }

  /** `body` goes as JSON, unless it is a stream. */
  request(
    method: string,
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<http.IncomingMessage> {
    return new Promise((resolve, reject) => {
      // Without a `servername`, Node spends 6 ms on finding out that "localhost" is no IPv6 address.
      const options = { socketPath: socketPath(this.dir), servername: "", agent: this.#agent, method, path };
      const type = body instanceof Readable ? "application/octet-stream" : "application/json";
      const request = http.request({ ...options, headers: { "content-type": type, ...headers } }, resolve);
      request.on("error", reject);
      if (body instanceof Readable) pipeline(body, request).catch(reject);
      else request.end(body === undefined ? undefined : JSON.stringify(body));
    });
  }

  async close(): Promise<void> {
    this.#agent.destroy();
    await this.host?.close();
  }

  async #greet(): Promise<{ url?: string } | undefined> {
    try {
      return (await json(await this.request("GET", "/health"))) as { url?: string };
    } catch (error) {
      if (nobodyThere.has(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }
}
