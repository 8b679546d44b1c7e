import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Fault, messageOf } from "../../protocol/fault.js";
import type { Node, Role } from "../platform/module.js";
import { readCertificate } from "../platform/settings/certificate.js";
import { tryLock } from "../platform/state/lock.js";
import { spendMemoryOnSpeed } from "../platform/system/heap.js";
import type { System } from "../platform/system/system.js";
import { closeNode, openNode, runServices } from "./open.js";
import { socketPath } from "./socket.js";
import { reportTo, takeSupervisor } from "./supervisor.js";

/** A node that this process holds: the one writer of its directory. */
export interface Host<N extends Node = Node> {
  node: N;
  /** Rejects if a background service fails. */
  running: Promise<unknown>;
  close(): Promise<void>;
}

const drainMs = 3000;
// An upload on a slow link may take days. Each handler bounds the silence in its body instead.
const serverOptions = { requestTimeout: 0, headersTimeout: 60_000, keepAliveTimeout: 75_000 };

function listenerFor(node: Node, local: boolean, isEmbedded: boolean): http.RequestListener {
  // The server's own Request and Response are faster, but it makes them global.
  const options = { overrideGlobalObjects: !isEmbedded };
  return getRequestListener((request, env) => node.api.app.fetch(request, { ...env, local }), options);
}

async function listenOnNetwork(node: Node, isEmbedded: boolean): Promise<http.Server> {
  const { listen } = node.settings;
  let secure: ReturnType<typeof readCertificate>;
  let server: http.Server;
  try {
    secure = readCertificate(node.dir, node.settings);
    server = secure
      ? (await import("node:https")).createServer({ ...serverOptions, ...secure }, listenerFor(node, false, isEmbedded))
      : http.createServer(serverOptions, listenerFor(node, false, isEmbedded));
  } catch (cause) {
    const remedy = "Point tls.cert and tls.key at a matching certificate and key in PEM form.";
    throw new Fault("usage", "bad_tls", `TLS cannot start: ${messageOf(cause)}`, remedy, { cause });
  }
  await once(server.listen({ ...listen, backlog: 4096 }), "listening").catch((cause: unknown) => {
    const remedy = "Stop what uses that address, or change `listen` (HUBWARD_LISTEN).";
    throw new Fault("usage", "cannot_listen", messageOf(cause), remedy, { cause });
  });
  const { address, port } = server.address() as net.AddressInfo;
  node.url = `${secure ? "https" : "http"}://${net.isIPv6(address) ? `[${address}]` : address}:${port}`;
  return server;
}

/**
 * Takes the directory's lock, opens the node and answers commands on its socket; `undefined` while another
 * process has the lock. A daemon also listens on the network and runs the background services.
 */
export async function host<N extends Node>(
  role: Role<N>,
  dir: string,
  system: System,
  mode: "daemon" | "command",
  /** Inside another program, whose globals and service manager are its own. */
  isEmbedded = false,
): Promise<Host<N> | undefined> {
  const unlock = tryLock(dir);
  if (!unlock) return undefined;
  if (role.name === "hub") spendMemoryOnSpeed();
  const node = await openNode(role, dir, system, mode === "command").catch((error: unknown) => {
    unlock();
    throw error;
  });
  const servers: http.Server[] = [];
  const stop = new AbortController();
  let runs: (Promise<void> | undefined)[] = [];

  async function close(): Promise<void> {
    stop.abort();
    const closed = servers.map((server) =>
      // A command stays for other commands that have connected to it; http's own `close` would drop them.
      once(mode === "command" ? net.Server.prototype.close.call(server) : server.close(), "close"),
    );
    const cutOff = (): void => {
      for (const server of servers) server.closeAllConnections();
    };
    const deadline = mode === "daemon" ? setTimeout(cutOff, drainMs) : undefined;
    await Promise.allSettled([...closed, ...runs]);
    clearTimeout(deadline);
    await closeNode(node).finally(unlock);
  }

  try {
    if (mode === "daemon") servers.push(await listenOnNetwork(node, isEmbedded));
    fs.rmSync(socketPath(dir), { force: true });
    const local = http.createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, listenerFor(node, true, isEmbedded));
    await once(local.listen(socketPath(dir)), "listening");
    servers.push(local);
  } catch (error) {
    await close();
    throw error;
  }
  if (mode === "daemon") {
    const supervisor = isEmbedded ? undefined : takeSupervisor(system.env);
    runs = runServices(node, stop.signal);
    if (supervisor) runs.push(reportTo(supervisor, node, stop.signal));
  }
  return { node, running: Promise.all(runs), close };
}
