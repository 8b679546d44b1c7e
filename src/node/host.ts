import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { getRequestListener } from "@hono/node-server";
import { codeOf, Fault, type FaultBody, messageOf } from "../../protocol/fault.js";
import { type Trial, underUpgrade } from "../platform/gate.js";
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

function askToWait(): Response {
  const fault = underUpgrade();
  return Response.json(fault, { status: fault.status, headers: { "retry-after": `${fault.details.retry_after}` } });
}

/** Throws unless the node can do what its users will ask first. */
async function checkReady({ api }: Node): Promise<void> {
  for (const route of ["/ready", "/api/v1/status"]) {
    const answer = await api.app.request(route, {}, { local: true });
    if (!answer.ok) throw new Error(((await answer.json()) as FaultBody).message);
  }
}

async function listenOnNetwork(node: Node, listener: http.RequestListener): Promise<http.Server> {
  const { listen } = node.settings;
  let secure: ReturnType<typeof readCertificate>;
  let server: http.Server;
  try {
    secure = readCertificate(node.dir, node.settings);
    server = secure
      ? (await import("node:https")).createServer({ ...serverOptions, ...secure }, listener)
      : http.createServer(serverOptions, listener);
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
  /** Ends a wait for an upgrade. */
  giveUp?: AbortSignal,
): Promise<Host<N> | undefined> {
  const unlock = tryLock(dir);
  if (!unlock) return undefined;
  if (role.name === "hub") spendMemoryOnSpeed();
  let trial: Trial | undefined;
  let node: N;
  try {
    trial = await role.gate?.(dir, system, mode, giveUp);
    node = await openNode(role, dir, system, mode === "command");
  } catch (error) {
    unlock();
    await trial?.fail(messageOf(error));
    throw error;
  }
  const servers: http.Server[] = [];
  const stop = new AbortController();
  let runs: (Promise<void> | undefined)[] = [];

  function listenerFor(local: boolean): http.RequestListener {
    // The server's own Request and Response are faster, but it makes them global.
    const options = { overrideGlobalObjects: !isEmbedded };
    return getRequestListener(
      (request, env) => (trial ? askToWait() : node.api.app.fetch(request, { ...env, local })),
      options,
    );
  }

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
    if (mode === "daemon") servers.push(await listenOnNetwork(node, listenerFor(false)));
    fs.rmSync(socketPath(dir), { force: true });
    const local = http.createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, listenerFor(true));
    await once(local.listen(socketPath(dir)), "listening");
    servers.push(local);
    if (trial) await checkReady(node);
    await trial?.pass();
    trial = undefined;
  } catch (error) {
    await close();
    // To be stopped is not to fail.
    if (codeOf(error) !== "upgrading") await trial?.fail(messageOf(error));
    throw error;
  }
  if (mode === "daemon") {
    const supervisor = isEmbedded ? undefined : takeSupervisor(system.env);
    runs = runServices(node, stop.signal);
    if (supervisor) runs.push(reportTo(supervisor, node, stop.signal));
  }
  return { node, running: Promise.all(runs), close };
}
