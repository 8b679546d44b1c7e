import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import http from "node:http";
import os from "node:os";
import type tls from "node:tls";
import { getProxyForUrl } from "proxy-from-env";

export interface Outgoing {
  url: URL;
  method: string;
  headers: Record<string, string>;
  /** A chunk is asked for only once the one before has gone to the kernel, so its buffer can be reused. */
  body?: Uint8Array | AsyncIterable<Uint8Array>;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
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

/** Packet headers and acknowledgements add about 6% to a stream, and a request or handshake a fixed amount. */
export const wireOverhead = { ratio: 1.06, request: 200, "http:": 400, "https:": 6000 };

const agents = new Map<string, http.Agent>();

// TLS and the proxy agent load on first use: an idle spoke has no memory to spare.
async function agentFor(url: URL, ca: string | undefined): Promise<http.Agent> {
  const proxy = getProxyForUrl(url.href);
  const key = `${url.protocol} ${proxy} ${ca}`;
  let agent = agents.get(key);
  if (!agent) {
    // Idle connections close before a server's usual 5 s, and send no keep-alive probes over a metered link.
    const options = { keepAlive: true, keepAliveMsecs: 3_600_000, timeout: 4000 };
    if (proxy) agent = new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, options);
    else agent = new (url.protocol === "https:" ? await import("node:https") : http).Agent(options);
    agents.set(key, agent);
  }
  return agent;
}

const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");

// Through a proxy's tunnel, Node would check the certificate of an IP address against "localhost".
async function identityCheck(url: URL): Promise<typeof tls.checkServerIdentity> {
  const { checkServerIdentity } = await import("node:tls");
  return (_, certificate) => checkServerIdentity(hostOf(url), certificate);
}

async function request({ url, method, headers, body, ca, signal, onBytes }: Outgoing): Promise<Incoming> {
  const agent = await agentFor(url, ca);
  const secure = url.protocol === "https:";
  const check = secure && getProxyForUrl(url.href) !== "" && { checkServerIdentity: await identityCheck(url) };
  signal?.throwIfAborted();
  const sent = (secure ? await import("node:https") : http).request(url, { method, headers, agent, ca, ...check });
  const abort = (): void => void sent.destroy(signal?.reason);
  signal?.addEventListener("abort", abort);

  let count = (): void => {};
  sent.once("socket", (socket) => {
    const total = (): number => (socket.bytesRead ?? 0) + (socket.bytesWritten ?? 0);
    let counted = sent.reusedSocket ? total() : 0;
    onBytes?.(wireOverhead.request + (sent.reusedSocket ? 0 : wireOverhead[secure ? "https:" : "http:"]));
    count = () => {
      const added = Math.max(0, total() - counted);
      counted += added;
      onBytes?.(Math.ceil(added * wireOverhead.ratio));
    };
  });
  const closed = new Promise<void>((resolve) =>
    sent.once("close", () => {
      count();
      signal?.removeEventListener("abort", abort);
      resolve();
    }),
  );
  const answered = new Promise<http.IncomingMessage>((resolve, reject) =>
    sent.on("response", resolve).on("error", reject),
  );

  async function write(chunks: AsyncIterable<Uint8Array>): Promise<void> {
    let wake = (): void => {};
    void closed.then(() => wake());
    for await (const chunk of chunks) {
      if (sent.destroyed) return;
      await new Promise<void>((resolve) => {
        wake = resolve;
        sent.write(chunk, () => resolve());
      });
      count();
    }
    sent.end();
  }
  if (body === undefined || body instanceof Uint8Array) sent.end(body);
  else write(body).catch((error: Error) => sent.destroy(error));

  const response = await answered;
  async function* read(): AsyncGenerator<Buffer> {
    try {
      yield* response;
    } finally {
      count();
      // An early answer is a refusal: the rest of the body would be wasted.
      if (!sent.writableEnded) sent.destroy();
    }
  }
  return { status: response.statusCode ?? 0, headers: response.headers, body: read() };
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
