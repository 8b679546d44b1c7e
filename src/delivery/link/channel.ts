import { z } from "zod";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { faultBody } from "../../../protocol/fault-body.js";
import { maxReceiptBytes } from "../../../protocol/receipt.js";
import type { Stamp } from "../../../protocol/request.js";
import type { Delivery } from "../delivery.js";
import type { Gauge } from "./gauge.js";
import type { Link } from "./link.js";
import { tlsFault } from "./tls-fault.js";

export interface Post {
  route: string;
  headers: Record<string, string>;
  body?: Iterable<Buffer> | AsyncIterable<Buffer>;
  withoutToken?: boolean;
  signal: AbortSignal;
  /** Asked during a silence: is the request known to be getting on all the same? */
  isAlive?(): Promise<boolean>;
}

export interface Reply {
  status: number;
  body: Buffer;
  /** The body as JSON, if it is that. */
  json: unknown;
  retryAfterSeconds: number | undefined;
}

const mostErrorBytes = 64 << 10;
/** A connection lasts from one minute's contact to the next, and ends before nginx's usual 75 s. */
const idleMs = 70_000;

/** HTTP over one link: paced, counted against its budget, and given up when nothing moves. */
export class Channel {
  /** The hub has given a receipt over it, at some time. */
  hasWorked = false;

  constructor(
    private readonly delivery: Delivery,
    readonly link: Link,
    readonly gauge: Gauge,
    private readonly stallMs: number,
  ) {}

  stamp(clockOffsetMs = 0, nonceBytes = 16): Stamp {
    const { identity, node } = this.delivery;
    const timestamp = Math.floor((node.system.clock.now() + clockOffsetMs) / 1000);
    return {
      spoke: identity.spoke,
      hub: identity.hub.id,
      nonce: node.system.random(nonceBytes).toString("hex"),
      timestamp,
    };
  }

  async post({ route, headers, body, withoutToken, signal, isAlive }: Post): Promise<Reply> {
    const { identity, node } = this.delivery;
    const { clock, network } = node.system;
    const { link, gauge } = this;
    const request = new AbortController();
    const stop = (): void => request.abort(signal.reason);
    signal.addEventListener("abort", stop);
    if (signal.aborted) stop();
    // Infinite while the wait is ours: reading, compressing or keeping to the rate cap.
    let quietSince = clock.elapsed();

    async function* paced(chunks: Iterable<Buffer> | AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      quietSince = Number.POSITIVE_INFINITY;
      for await (const chunk of chunks) {
        const step = Math.max(1024, Math.ceil((gauge.rate ?? 2e6) / 8));
        for (let at = 0; at < chunk.length; at += step) {
          const piece = chunk.subarray(at, at + step);
          await link.pace(piece.length, request.signal);
          if (!link.isInWindow()) throw new Fault("unavailable", linkChanged, `Link ${link.name} has closed.`, "");
          quietSince = clock.elapsed();
          yield piece;
          quietSince = Number.POSITIVE_INFINITY;
        }
      }
      quietSince = clock.elapsed();
    }

    const watch = async (): Promise<void> => {
      while (!request.signal.aborted) {
        await clock.sleep(this.stallMs / 2, request.signal);
        if (request.signal.aborted || clock.elapsed() - quietSince < this.stallMs * 0.45) continue;
        if (await isAlive?.().catch(() => false)) quietSince = Math.max(quietSince, clock.elapsed());
        else if (clock.elapsed() - quietSince >= this.stallMs * 0.95) request.abort(this.#stalled());
      }
    };
    void watch();

    try {
      const response = await network.request({
        url: new URL(link.url.replace(/\/+$/, "") + route),
        method: "POST",
        headers: { ...headers, ...(identity.token && !withoutToken && { authorization: `Bearer ${identity.token}` }) },
        body: body && paced(body),
        ca: identity.hub.ca,
        idleMs,
        signal: request.signal,
        onBytes: (count) => link.meter.count(count),
      });
      // A portal's page may be large, and the link dear.
      const limit =
        response.status === 200 && !/html/.test(response.headers["content-type"] ?? "")
          ? maxReceiptBytes
          : mostErrorBytes;
      const chunks: Buffer[] = [];
      let length = 0;
      for await (const chunk of response.body) {
        quietSince = clock.elapsed();
        chunks.push(chunk);
        length += chunk.length;
        if (length > limit) break;
      }
      const bytes = Buffer.concat(chunks);
      const retryAfterSeconds = retryAfter(response.headers["retry-after"], response.headers.date, clock.now());
      return { status: response.status, body: bytes, json: jsonIn(bytes), retryAfterSeconds };
    } catch (error) {
      throw this.#linkFault(request.signal.aborted ? request.signal.reason : error);
    } finally {
      signal.removeEventListener("abort", stop);
      request.abort();
      await link.meter.afterRequest();
    }
  }

  /** The fault for a reply that delivers nothing. It is about the link or the hub, never about a file. */
  refusal({ status, json, retryAfterSeconds }: Reply): Fault {
    const details = { retry_after: retryAfterSeconds };
    const ours = faultBody.safeParse(json).data;
    if (ours && status >= 400 && status !== 404) return Fault.fromJSON({ ...ours, ...details });
    const said = z.object({ error: z.string() }).safeParse(json).data?.error;
    const message = `${this.link.url} answered ${status}${said ? `: ${said.slice(0, 300)}` : "."}`;
    if (status === 429) return new Fault("busy", "hub_busy", message, "It will be tried again.", { details });
    if (status >= 500 && status !== 511) {
      return new Fault("unavailable", "hub_unavailable", message, "Check the hub and its proxy.", { details });
    }
    if (status === 407)
      return new Fault("forbidden", "proxy_refused", message, "Correct the credentials in HTTPS_PROXY.");
    if (status === 401 || (said && status >= 400 && status !== 404)) {
      return new Fault("unauthenticated", "hub_refused", message, "Check the spoke's ID, secret, token and clock.");
    }
    return this.notTheHub(`it answered ${status} with no valid receipt`);
  }

  notTheHub(evidence: string): Fault {
    const remedy = "Sign in to the network's portal if it has one, or correct hub.url.";
    return new Fault(
      "unavailable",
      "not_the_hub",
      `What answers at ${this.link.url} is not the hub: ${evidence}.`,
      remedy,
    );
  }

  #stalled(): Fault {
    const message = `Nothing has moved to or from ${this.link.url} for ${this.stallMs / 1000} s.`;
    return new Fault("unavailable", "link_stalled", message, "It will be tried again, from what the hub has.");
  }

  #linkFault(cause: unknown): Fault {
    if (cause instanceof Fault) return cause;
    const tls = tlsFault(this.link.url, cause, "hub.ca, the host name in hub.url");
    if (tls) return tls;
    const message = `The link to ${this.link.url} is down: ${messageOf(cause)}.`;
    return new Fault("unavailable", "link_down", message, "Check the network and hub.url. Nothing is lost.", { cause });
  }
}

/** The code of a pass that policy ended. It is no failure. */
export const linkChanged = "link_changed";

function jsonIn(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

/** A date is measured against the server's own, since this clock may be wrong. An hour is the most believed. */
function retryAfter(value: string | undefined, serverDate: string | undefined, now: number): number | undefined {
  if (!value) return undefined;
  const seconds = /^\d+$/.test(value)
    ? Number(value)
    : (Date.parse(value) - (Date.parse(serverDate ?? "") || now)) / 1000;
  return seconds > 0 ? Math.min(seconds, 3600) : undefined;
}
