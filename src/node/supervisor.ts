import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Node } from "../platform/module.js";
import { ticks } from "../platform/system/clock.js";

/** systemd, when it runs the daemon as `Type=notify`. */
export interface Supervisor {
  socket: string;
  /** How long it waits for a sign of life. Infinite without a watchdog. */
  watchdogMs: number;
}

/** Takes systemd's variables out of the environment, so that no child of the daemon speaks in its name. */
export function takeSupervisor(env: NodeJS.ProcessEnv): Supervisor | undefined {
  const { NOTIFY_SOCKET: socket, WATCHDOG_USEC: micros } = env;
  for (const name of ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"]) delete env[name];
  return socket ? { socket, watchdogMs: Number(micros) / 1000 || Number.POSITIVE_INFINITY } : undefined;
}

/** Says that the node is ready, and then that it is alive for as long as it answers. */
export async function reportTo({ socket, watchdogMs }: Supervisor, node: Node, signal: AbortSignal): Promise<void> {
  const { clock, env } = node.system;
  // Node cannot send a datagram to a Unix socket.
  const notify = (...fields: string[]): Promise<unknown> =>
    promisify(execFile)("systemd-notify", fields, { env: { PATH: env.PATH, NOTIFY_SOCKET: socket } }).catch(
      (err: unknown) => node.log.warn({ err }, "cannot notify systemd"),
    );
  await notify("READY=1", `STATUS=${node.role} ${node.id}, serving on ${node.url}`);
  // Three signs in each period, so that one may be lost.
  for await (const _ of ticks(clock, watchdogMs / 3, signal)) {
    // Any answer will do: a restart mends a hang, and not a database that is away.
    await node.api.app.request("/ready");
    await notify("WATCHDOG=1");
  }
}
