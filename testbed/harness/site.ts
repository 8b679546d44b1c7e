import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import type net from "node:net";
import os from "node:os";
import path from "node:path";
import { Link, type LinkShape } from "./link.js";
import { Daemon, hubwardJson } from "./processes.js";

/** Writes a file with an old modification time, so that it counts as complete at once. */
export function putFile(file: string, content: string | Uint8Array, modified = new Date(Date.now() - 60_000)): string {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  fs.utimesSync(file, modified, modified);
  return file;
}

/** A temporary folder, with the real processes and servers started for it. `close` ends and removes them all. */
export class Site {
  readonly root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "hubward-")));
  readonly #cleanups: (() => unknown)[] = [];

  /** `run` carries out the commands that make nodes. */
  constructor(private readonly run = hubwardJson) {}

  path(...parts: string[]): string {
    return path.join(this.root, ...parts);
  }

  onClose(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  /** Runs `init hub` in a folder of this name. */
  async initHub(name = "hub"): Promise<{ dir: string; token: string }> {
    const dir = this.path(name);
    const { admin_token } = await this.run<{ admin_token: string }>(dir, ["init", "hub", "--id", name]);
    return { dir, token: admin_token };
  }

  /** Runs `spokes add` and `init spoke`, and returns the spoke's directory. */
  async initSpoke(hubDir: string, id: string, url: string): Promise<string> {
    const { join } = await this.run<{ join: string }>(hubDir, ["spokes", "add", id, "--url", url]);
    await this.run(this.path(id), ["init", "spoke", "--join", "-"], { input: join });
    return this.path(id);
  }

  async serve(dir: string, env?: NodeJS.ProcessEnv): Promise<Daemon> {
    const daemon = await Daemon.start(dir, env);
    this.onClose(() => daemon.stop("SIGKILL"));
    return daemon;
  }

  async link(target: string | number, shape?: LinkShape): Promise<Link> {
    const link = await Link.to(target, shape);
    this.onClose(() => link.close());
    return link;
  }

  /** Serves on loopback, and returns the URL. */
  async http(listener: http.RequestListener, server = http.createServer()): Promise<string> {
    await once(server.on("request", listener).listen(0, "127.0.0.1"), "listening");
    this.onClose(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${(server.address() as net.AddressInfo).port}`;
  }

  async close(): Promise<void> {
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}
