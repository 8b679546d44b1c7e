import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

// Tests load this file from its source, and the demo and benchmarks from dist/.
const built = import.meta.url.endsWith(".ts") ? "../../dist/src/main.js" : "../../src/main.js";
export const mainScript = fileURLToPath(new URL(built, import.meta.url));

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  input?: string;
  /** The command of another build than this checkout's. */
  main?: string;
}

export interface Ran {
  code: number | null;
  stdout: string;
  stderr: string;
}

/**
 * The caller's own Hubward settings and proxy would send these nodes somewhere else. Its extra root certificates are of no
 * use on loopback, and Node would parse them all at each start.
 */
export function cleanEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^HUBWARD_|_proxy$|^NODE_EXTRA_CA_CERTS$/i.test(name)),
  );
}

export function spawnHubward(
  dir: string,
  args: string[],
  { env, input = "", main = mainScript }: RunOptions = {},
): ChildProcess {
  const child = spawn(process.execPath, [main, ...args], {
    env: { ...cleanEnvironment(), HUBWARD_DIR: dir, ...env },
  });
  child.stdin.on("error", () => {}).end(input);
  return child;
}

export async function outcomeOf(child: ChildProcess): Promise<Ran> {
  const read = (stream: ChildProcess["stdout"]): Promise<string> | string => (stream ? text(stream) : "");
  const [stdout, stderr, [code]] = await Promise.all([read(child.stdout), read(child.stderr), once(child, "close")]);
  return { code, stdout, stderr };
}

/** Runs the real command. */
export function hubward(dir: string, args: string[], options?: RunOptions): Promise<Ran> {
  return outcomeOf(spawnHubward(dir, args, options));
}

/** Runs the real command with `--json`, and throws unless it succeeds. */
export async function hubwardJson<T = Record<string, string>>(
  dir: string,
  args: string[],
  options?: RunOptions,
): Promise<T> {
  const { code, stdout, stderr } = await hubward(dir, [...args, "--json"], options);
  if (code !== 0) throw new Error(`hubward ${args[0]} exited with ${code}: ${stderr}`);
  return JSON.parse(stdout);
}

/** A real `hubward serve`. */
export class Daemon {
  url = "";
  /** The end of what it has written to standard error. */
  log = "";

  private constructor(readonly child: ChildProcess) {
    child.stderr?.on("data", (chunk) => {
      this.log = (this.log + chunk).slice(-100_000);
    });
  }

  /** It listens on a free port unless `HUBWARD_LISTEN` is given. */
  static async start(dir: string, env?: NodeJS.ProcessEnv, main?: string): Promise<Daemon> {
    const daemon = new Daemon(
      spawnHubward(dir, ["serve", "--json"], { env: { HUBWARD_LISTEN: "127.0.0.1:0", ...env }, main }),
    );
    for await (const line of daemon.child.stdout ? createInterface({ input: daemon.child.stdout }) : []) {
      daemon.url = JSON.parse(line).url ?? "";
      if (daemon.url) return daemon;
      throw new Error(`hubward serve did not start: ${line}`);
    }
    throw new Error(`hubward serve did not start: ${daemon.log}`);
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.child.exitCode !== null || this.child.signalCode !== null) return;
    this.child.kill(signal);
    await once(this.child, "exit");
  }
}

/** Resident memory in bytes, now or at its peak. Linux only. */
export function residentBytes(pid: number | undefined, field: "VmRSS" | "VmHWM" = "VmRSS"): number {
  const status = fs.readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)?.[1]) * 1024;
}

export function childrenOf(pid: number | undefined): number[] {
  return fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
}

/** For a server that must come back on the same port. */
export async function freePort(): Promise<number> {
  const server = net.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as net.AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Polls until `check` gives something truthy. */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  timeoutMs = 90_000,
): Promise<NonNullable<T>> {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await setTimeout(25)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}
