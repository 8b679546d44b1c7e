import "./slow-connect.js";
import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import type http from "node:http";
import os from "node:os";
import type { Readable } from "node:stream";
import { getProxyForUrl } from "proxy-from-env";

export { wireOverhead } from "./wire-overhead.js";

export interface Outgoing {
  url: URL;
  method: string;
  headers: Record<string, string>;
  /** A chunk's buffer can be reused once the next is asked for. */
  body?: Uint8Array | AsyncIterable<Uint8Array>;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
  /** How long to keep the connection for another request. The default is less than a server's usual 5 s. */
  idleMs?: number;
  signal?: AbortSignal;
  /** Told of bytes that the link carried, with an allowance for TCP and TLS. */
  onBytes?(count: number): void;
}

export interface Incoming {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: AsyncIterable<Buffer>;
}

export interface Network {
  /** One HTTP request, through the environment's proxy if there is one. Redirects are not followed. */
  request(outgoing: Outgoing): Promise<Incoming>;
  /** The name of the interface that traffic to `url` would leave by. */
  interfaceTo(url: URL): Promise<string | undefined>;
}

const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");

function credentialsIn({ username, password }: URL, headers: Outgoing["headers"]): Outgoing["headers"] {
  if (!(username || password) || Object.keys(headers).some((name) => /^authorization$/i.test(name))) return {};
  return { authorization: `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64")}` };
}

async function request({
  url,
  method,
  headers,
  body,
  ca,
  idleMs = 4000,
  signal,
  onBytes,
}: Outgoing): Promise<Incoming> {
  // Most commands make no request, and should not wait for the client to load.
  const { Connection } = await import("./connection.js");
  signal?.throwIfAborted();
  const connection = Connection.take({ origin: url.origin, proxy: getProxyForUrl(url.href), ca, idleMs }, onBytes);
  const abort = (): void => connection.close(signal?.reason);
  signal?.addEventListener("abort", abort);
  const finish = (isWhole: boolean): void => {
    signal?.removeEventListener("abort", abort);
    if (isWhole) connection.release();
    else connection.close();
  };
  const response = await connection
    .request({
      path: url.pathname + url.search,
      method,
      headers: { ...headers, ...credentialsIn(url, headers) },
      // Undici takes any async iterable, though its types name only streams.
      body: body === undefined || body instanceof Uint8Array ? body : (connection.sending(body) as unknown as Readable),
    })
    .catch((error: unknown) => {
      finish(false);
      throw error;
    });
  // A reader finds the error. Without one, it must not end the process.
  response.body.on("error", () => {});
  async function* read(): AsyncGenerator<Buffer> {
    let isWhole = false;
    try {
      yield* response.body;
      isWhole = true;
    } finally {
      finish(isWhole);
    }
  }
  const joined = Object.entries(response.headers).map(([name, value]) => [
    name,
    [...new Set([value].flat())].join(", "),
  ]);
  return { status: response.statusCode, headers: Object.fromEntries(joined), body: read() };
}

async function interfaceTo(url: URL): Promise<string | undefined> {
  const firstHop = new URL(getProxyForUrl(url.href) || url);
  const { address, family } = await lookup(hostOf(firstHop));
  // Connecting a UDP socket asks the routing table and sends nothing.
  const socket = createSocket(family === 6 ? "udp6" : "udp4");
  try {
    socket.connect(Number(firstHop.port) || 443, address);
    await once(socket, "connect");
    const local = socket.address().address;
    return Object.entries(os.networkInterfaces()).find(([, all]) => all?.some((one) => one.address === local))?.[0];
  } finally {
    socket.close();
  }
}

export const realNetwork: Network = { request, interfaceTo };
