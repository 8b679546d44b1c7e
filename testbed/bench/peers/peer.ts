import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { cleanEnvironment, eventually } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";

/** A transfer to time. */
export interface Job {
  site: Site;
  /** The folder to send. */
  source: string;
  /** What a peer is tuned for. */
  kind: "many files" | "slow link" | "cut link" | "large file";
  /** Puts the emulated link, if there is one, in front of a port. Returns the port to use. */
  through(port: number): Promise<number>;
}

/** A tool that has been set up and is ready to be timed. */
export interface Contestant {
  /** The folder where the files arrive. */
  target: string;
  /** Resolves once the tool says that all has arrived. */
  send(signal: AbortSignal): Promise<void>;
  /** Asks the receiver a question in SQL, and gives the first row. */
  ask?(sql: string): Promise<unknown[]>;
}

export interface Tool {
  name: string;
  /** The program that it needs on the PATH. */
  program?: string;
  prepare(job: Job): Promise<Contestant>;
}

export function isInstalled(program: string): boolean {
  return spawnSync(program, ["--help"], { stdio: "ignore" }).error === undefined;
}

/** Starts a server that lives as long as the site, and waits until its port answers. */
export async function startServer(site: Site, program: string, args: string[], port: number): Promise<ChildProcess> {
  const child = spawn(program, args, { stdio: "ignore", env: { ...cleanEnvironment(), HOME: site.root } });
  const exited = once(child, "exit");
  site.onClose(() => child.kill() && exited);
  await eventually(`${program} to listen`, async () => {
    const socket = net.connect(port, "127.0.0.1");
    return once(socket, "connect")
      .then(() => true)
      .catch(() => false)
      .finally(() => socket.destroy());
  });
  return child;
}

/** Runs a client again and again until it succeeds, as a script on a bad link would. */
export async function untilItSucceeds(program: string, args: string[], signal: AbortSignal): Promise<void> {
  for (let code: unknown = 1; code !== 0; ) {
    signal.throwIfAborted();
    [code] = await once(spawn(program, args, { stdio: "ignore", signal, env: cleanEnvironment() }), "exit");
  }
}
