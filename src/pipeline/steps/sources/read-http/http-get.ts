import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { codeOf, Fault, messageOf } from "../../../../../protocol/fault.js";
import type { System } from "../../../../platform/system/system.js";
import { formatBytes } from "../../../../platform/text/format.js";

export interface HttpRequest {
  url: URL;
  headers: Record<string, string>;
  maxBytes: number;
  timeoutMs: number;
}

export interface Page {
  url: URL;
  link?: string;
  body: Buffer;
}

/** A longer `Retry-After` goes back to the queue, so that it does not hold a worker. */
const longestWaitSeconds = 30;
const maxHops = 8;

export const withoutQuery = (url: URL): string => url.origin + url.pathname;

/** The headers may hold credentials, which are for one server only. */
export function sameServer(url: URL, link: string): URL {
  const next = new URL(link, url);
  if (next.origin === url.origin) return next;
  throw new Fault(
    "forbidden",
    "other_server",
    `${withoutQuery(url)} points on to another server, ${next.origin}.`,
    "If that one is right, put it in `url`.",
  );
}

async function fetchOnce(
  { network, clock }: System,
  { url, headers, maxBytes, timeoutMs }: HttpRequest,
): Promise<{ status: number; headers: Record<string, unknown>; body: Buffer }> {
  const call = new AbortController();
  void clock.sleep(timeoutMs, call.signal).then(() => call.abort(new Error("it did not answer in time")));
  const tooLarge = new Fault(
    "too_large",
    "body_too_large",
    `${withoutQuery(url)} sent more than ${formatBytes(maxBytes)} in one page.`,
    "Ask for smaller pages, or raise `max_body`.",
  );
  try {
    const response = await network.request({
      url,
      method: "GET",
      headers: { "accept-encoding": "gzip", "user-agent": "hubward", ...headers },
      signal: call.signal,
    });
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response.body) {
      size += chunk.length;
      if (size > maxBytes) throw tooLarge;
      chunks.push(chunk);
    }
    const raw = Buffer.concat(chunks);
    const zipped = response.headers["content-encoding"] === "gzip" && size > 0;
    return { ...response, body: zipped ? await promisify(gunzip)(raw, { maxOutputLength: maxBytes }) : raw };
  } catch (error) {
    if (error === tooLarge || codeOf(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge;
    const problem = messageOf(call.signal.reason ?? error);
    throw new Fault(
      "unavailable",
      "http_unreachable",
      `${withoutQuery(url)} cannot be read: ${problem}.`,
      "Check the URL and the link.",
    );
  } finally {
    call.abort();
  }
}

function refusal(url: URL, status: number, retry_after: number | undefined): Fault {
  const message = `${withoutQuery(url)} answered ${status}.`;
  if (status === 401 || status === 403)
    return new Fault("forbidden", "http_refused", message, "Check the credentials in `headers`.");
  if (status === 429)
    return new Fault("busy", "http_busy", message, "Run it less often.", { details: { retry_after } });
  if (status === 408 || status >= 500)
    return new Fault("unavailable", "http_failed", message, "Wait for the server to recover.", {
      details: { retry_after },
    });
  return new Fault("usage", "http_refused", message, "Check `url` and `query`.");
}

/** One page, through redirects on the same server and short waits that it asks for. */
export async function get(system: System, request: HttpRequest): Promise<Page> {
  for (let { url } = request, hops = 1; ; hops++) {
    const { status, headers, body } = await fetchOnce(system, { ...request, url });
    if (status >= 200 && status < 300) return { url, link: headers.link as string | undefined, body };
    const asked = String(headers["retry-after"]);
    const seconds = /^\d+$/.test(asked) ? Number(asked) : Math.max(0, (Date.parse(asked) - system.clock.now()) / 1000);
    if (hops < maxHops && status < 400 && headers.location) url = sameServer(url, String(headers.location));
    else if (hops < maxHops && (status === 429 || status === 503) && seconds <= longestWaitSeconds)
      await system.clock.sleep(seconds * 1000);
    else throw refusal(url, status, Number.isNaN(seconds) ? undefined : seconds);
  }
}
