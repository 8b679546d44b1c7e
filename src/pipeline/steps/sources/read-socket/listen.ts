import dgram from "node:dgram";
import { on, once } from "node:events";
import net from "node:net";
import { codeOf, Fault, messageOf } from "../../../../../protocol/fault.js";
import { feedLines } from "../../../listening/lines.js";
import type { Feed } from "../../../listening/source.js";
import { feedSyslog } from "./counted.js";
import type { SocketOptions } from "./options.js";

interface Address {
  host: string;
  port: number;
}

type FeedStream = (stream: net.Socket, feed: Feed, sender?: string) => Promise<void>;

/** The kernel keeps this much while the daemon is busy, as far as `net.core.rmem_max` allows. */
const receiveBufferBytes = 8 << 20;
const mostSenders = 256;
const connectMs = 10_000;
/** Finds a peer that has gone without a word, in about half a minute. */
const keepAlive = { keepAlive: true, keepAliveInitialDelay: 15_000 };
const remedies: Record<string, string> = {
  EADDRINUSE: "Stop the program that has this port, or choose another.",
  EADDRNOTAVAIL: "Name an address of this machine, or 0.0.0.0 for all of them.",
  EACCES: "Choose a port above 1023, or give the service CAP_NET_BIND_SERVICE.",
  ECONNREFUSED: "Check that the instrument is on. If it should connect to this machine, set `listen: true`.",
};

const isMulticast = (host: string): boolean => /^(2(2[4-9]|3\d)\.|ff..:)/i.test(host) && net.isIP(host) !== 0;

async function receive(
  { host, port }: Address,
  { interface: via }: SocketOptions,
  feed: Feed,
  signal: AbortSignal,
): Promise<void> {
  // Other programs may want the same broadcast or group. A unicast datagram would go to only one of them.
  const reuseAddr = isMulticast(host) || host.endsWith(".255");
  const type = net.isIPv6(host) ? "udp6" : "udp4";
  const socket = dgram.createSocket({ type, reuseAddr, recvBufferSize: receiveBufferBytes, signal });
  socket.on("message", (bytes, { address }) => feed.bytes(bytes, address));
  await once(socket.bind(port, host), "listening", { signal });
  if (isMulticast(host)) socket.addMembership(host, via);
  feed.up();
  await once(socket, "close");
}

async function accept(address: Address, feedStream: FeedStream, feed: Feed, signal: AbortSignal): Promise<void> {
  const server = net.createServer(keepAlive);
  server.maxConnections = mostSenders;
  const senders = new Map<net.Socket, Promise<unknown>>();
  await once(server.listen({ ...address, signal }), "listening", { signal });
  feed.up();
  try {
    for await (const [socket] of on(server, "connection", { signal }) as AsyncIterable<[net.Socket]>) {
      // A sender's trouble is its own.
      const read = feedStream(socket, feed, socket.remoteAddress).catch(() => {});
      senders.set(
        socket,
        read.finally(() => senders.delete(socket)),
      );
    }
  } finally {
    for (const socket of senders.keys()) socket.destroy();
    await Promise.all(senders.values());
  }
}

async function connect(address: Address, feedStream: FeedStream, feed: Feed, signal: AbortSignal): Promise<void> {
  const socket = net.connect({ ...address, ...keepAlive, signal, timeout: connectMs });
  socket.on("timeout", () => socket.destroy(new Error(`no answer in ${connectMs / 1000} s`)));
  await once(socket, "connect");
  socket.setTimeout(0);
  feed.up();
  await feedStream(socket, feed, socket.remoteAddress);
}

export async function listen(options: SocketOptions, feed: Feed, _node: unknown, signal: AbortSignal): Promise<void> {
  const { protocol, hostname, port } = new URL(options.url);
  const address = { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) };
  try {
    if (protocol === "udp:") await receive(address, options, feed, signal);
    else
      await (options.listen ? accept : connect)(
        address,
        options.format === "syslog" ? feedSyslog : feedLines,
        feed,
        signal,
      );
  } catch (error) {
    const remedy = remedies[codeOf(error) ?? ""] ?? "Check the cable, the address and the instrument.";
    throw new Fault("unavailable", "source_down", `${options.url} cannot be read: ${messageOf(error)}.`, remedy);
  }
}
