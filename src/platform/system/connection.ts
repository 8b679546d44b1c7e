import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { Dispatcher } from "undici";
import connectMethod from "undici/lib/api/api-connect.js";
import request from "undici/lib/api/api-request.js";
import buildConnector from "undici/lib/core/connect.js";
import Client from "undici/lib/dispatcher/client.js";
import { Fault } from "../../../protocol/fault.js";
import { wireOverhead } from "./wire-overhead.js";

/** Where a connection leads. */
export interface Destination {
  origin: string;
  /** Empty for none. */
  proxy: string;
  ca: string | undefined;
  /** How long it may stay open with no request. A shorter limit that the server states comes first. */
  idleMs: number;
}

/** Undici asks for more of a body while less than this waits to be written. */
const queueBytes = 16 << 10;
/** The last TLS session with each destination. Undici's own cache loses them to the garbage collector. */
const sessions = new Map<string, Buffer>();
const idle = new Map<string, Set<Connection>>();

function proxyRefusal({ origin, proxy }: Destination, status: number): Fault {
  const [name, { host, protocol }] = [new URL(proxy).host, new URL(origin)];
  const variable = protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  if (status === 407) {
    const message = `The proxy ${name} did not accept this device's credentials (407).`;
    return new Fault("forbidden", "proxy_refused", message, `Correct the credentials in ${variable}.`);
  }
  const message = `The proxy ${name} answered ${status} to CONNECT ${host}.`;
  if (status >= 500) return new Fault("unavailable", "link_down", message, `Check that the proxy can reach ${host}.`);
  const remedy = "Have the proxy allow that host and port (many allow only port 443), or add the host to NO_PROXY.";
  return new Fault("unavailable", "proxy_refused", message, remedy);
}

/** One socket that carries one request at a time, so that its bytes can be charged to whoever caused them. */
export class Connection {
  readonly #closing = new AbortController();
  #dispatcher?: Dispatcher;
  #socket?: Socket;
  #counted = 0;
  #onBytes?: (count: number) => void;

  private constructor(
    private readonly to: Destination,
    private readonly key: string,
  ) {}

  /** An idle connection if there is one. It is the caller's until `release` or `close`. */
  static take(to: Destination, onBytes?: (count: number) => void): Connection {
    const key = JSON.stringify(to);
    const connection = [...(idle.get(key) ?? [])].at(-1) ?? new Connection(to, key);
    connection.#leavePool();
    connection.#onBytes = onBytes;
    onBytes?.(wireOverhead.request);
    return connection;
  }

  async request(options: Omit<Dispatcher.RequestOptions, "origin">): Promise<Dispatcher.ResponseData> {
    try {
      this.#dispatcher ??= await this.#open();
      this.#closing.signal.throwIfAborted();
      return await request.call(this.#dispatcher, { ...options, origin: this.to.origin });
    } catch (error) {
      // Undici gives a proxy's status only in its message.
      const status = this.to.proxy && /^Proxy .*\((\d{3})\)/.exec((error as Error)?.message)?.[1];
      throw status ? proxyRefusal(this.to, Number(status)) : error;
    }
  }

  /** Lets the sender reuse each chunk's buffer as soon as the next is asked for, and counts as the body goes. */
  async *sending(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      yield chunk.length < queueBytes ? Buffer.from(chunk) : chunk;
      this.#count();
    }
  }

  release(): void {
    this.#count();
    this.#onBytes = undefined;
    if (this.#socket?.destroyed !== false) this.close();
    else idle.set(this.key, (idle.get(this.key) ?? new Set<Connection>()).add(this));
  }

  close(reason?: Error): void {
    this.#count();
    this.#leavePool();
    void this.#dispatcher?.destroy(reason ?? null).catch(() => {});
    this.#closing.abort(reason);
  }

  #leavePool(): boolean {
    const pool = idle.get(this.key);
    const wasIdle = pool?.delete(this) ?? false;
    if (pool?.size === 0) idle.delete(this.key);
    return wasIdle;
  }

  #count(): void {
    const added = Math.max(0, (this.#socket?.bytesRead ?? 0) + (this.#socket?.bytesWritten ?? 0) - this.#counted);
    this.#counted += added;
    if (added > 0) this.#onBytes?.(Math.ceil(added * wireOverhead.ratio));
  }

  async #open(): Promise<Dispatcher> {
    const { origin, proxy, ca, idleMs } = this.to;
    // Callers decide how long to wait, and a metered link carries no keep-alive probes.
    const plain = { timeout: 0, keepAlive: false, highWaterMark: queueBytes, signal: this.#closing.signal };
    const secure = { ...plain, ca, session: sessions.get(this.key) };
    const limits = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: idleMs, keepAliveMaxTimeout: idleMs };
    const client = (url: string | URL, connect: buildConnector.connector): Client =>
      new Client(url, { ...limits, connect: this.#counting(connect) });
    if (!proxy) return client(origin, buildConnector(secure));
    const { default: ProxyAgent } = await import("undici/lib/dispatcher/proxy-agent.js");
    const { checkServerIdentity } = await import("node:tls");
    const host = new URL(origin).hostname.replace(/^\[|\]$/g, "");
    return new ProxyAgent({
      uri: proxy,
      // Plain HTTP goes as a plain proxy request, since most proxies allow CONNECT only to port 443.
      proxyTunnel: false,
      proxyTls: plain,
      // Through a tunnel, Node would check the certificate of an IP address against "localhost".
      requestTls: { ...secure, checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate) },
      factory: (url, options) => client(url, (options as { connect: buildConnector.connector }).connect),
      clientFactory: (url, options) =>
        Object.assign(new Client(url, { ...options, ...limits }), { connect: connectMethod }),
    });
  }

  #counting(connect: buildConnector.connector): buildConnector.connector {
    return (options, done) => {
      this.#count();
      connect(options, (...result) => {
        const socket = result[1] as TLSSocket | null;
        const secure = socket?.encrypted && socket.isSessionReused() ? "resumed" : "https:";
        this.#onBytes?.(wireOverhead[this.to.origin.startsWith("https:") ? secure : "http:"]);
        if (socket) {
          [this.#socket, this.#counted] = [socket, 0];
          socket.on("session", (session) => sessions.set(this.key, session));
          socket.on("close", () => this.#leavePool() && this.close());
        }
        done(...result);
      });
    };
  }
}
