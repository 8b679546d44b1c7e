import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { eventually } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram, isRoot } from "./programs.js";

/** Servers refuse to run as root. */
const nobody = isRoot ? { uid: 65_534, gid: 65_534 } : undefined;

function listens(port: number): Promise<boolean> {
  const socket = net.connect(port, "127.0.0.1");
  const connected = once(socket, "connect").then(
    () => true,
    () => false,
  );
  return connected.finally(() => socket.destroy());
}

/** A real server on loopback, in a temporary folder of its own. Both go when the site closes. */
export class Server {
  readonly folder = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-server-"));
  child?: ChildProcess;
  readonly #user?: typeof nobody;

  /** `asCaller` is for a program in root's home, which no other user can enter. */
  constructor(
    site: Site,
    private readonly stopSignal: NodeJS.Signals = "SIGTERM",
    asCaller = false,
  ) {
    this.#user = asCaller ? undefined : nobody;
    if (this.#user) fs.chownSync(this.folder, this.#user.uid, this.#user.gid);
    site.onClose(async () => {
      await this.stop();
      fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  /** Writes a file that the server can read, and returns its path. */
  put(name: string, content: string): string {
    const file = path.join(this.folder, name);
    fs.writeFileSync(file, content);
    if (this.#user) fs.chownSync(file, this.#user.uid, this.#user.gid);
    return file;
  }

  /** Runs one of the server's tools, as its user and in its folder. */
  async run(program: string, args: string[]): Promise<void> {
    await promisify(execFile)(program, args, { ...this.#user, cwd: this.folder });
  }

  /** A self-signed certificate for 127.0.0.1, as two files in its folder. */
  async makeCertificate(): Promise<{ certificate: string; key: string }> {
    await this.run(findProgram({ name: "openssl", debian: "openssl", conda: "openssl" }), [
      ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"],
      ...["-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
    ]);
    return { certificate: path.join(this.folder, "cert.pem"), key: path.join(this.folder, "key.pem") };
  }

  /** Resolves once `ready` gives something truthy; a port is ready when it takes connections. */
  async start(program: string, args: string[], ready: number | (() => Promise<unknown>)): Promise<void> {
    const child = spawn(program, args, { ...this.#user, cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    this.child = child;
    let log = "";
    child.stderr.on("data", (chunk) => {
      log = (log + chunk).slice(-5000);
    });
    await eventually(path.basename(program), () => {
      if (child.exitCode !== null) throw new Error(`${program} exited with ${child.exitCode}: ${log}`);
      return typeof ready === "number" ? listens(ready) : ready().catch(() => false);
    });
  }

  async stop(signal = this.stopSignal): Promise<void> {
    if (!this.child || this.child.exitCode !== null || this.child.signalCode !== null) return;
    this.child.kill(signal);
    await once(this.child, "exit");
  }
}
