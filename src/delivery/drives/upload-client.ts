import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { uploadRoute } from "../../../protocol/bundle/upload.js";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { faultBody } from "../../../protocol/fault-body.js";
import { progressType, type Report } from "../../platform/http/progress.js";
import type { System } from "../../platform/system/system.js";
import { tlsFault } from "../link/tls-fault.js";

export interface Destination {
  url: string;
  token: string;
  /** PEM certificates to trust. */
  ca?: string;
  /** How long nothing may move before a request is given up. */
  stallMs: number;
}

export const tooLargeCode = "request_too_large";
const mostReplyBytes = 64 << 20;

const progressLine = z.object({ progress: z.object({ label: z.string(), done: z.number(), total: z.number() }) });
const lastLine = z.object({ result: z.unknown().optional(), fault: faultBody.optional() });

function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Requests to a hub's upload routes. Whatever goes wrong on the way becomes a fault that says whether to retry. */
export class UploadClient {
  constructor(
    private readonly system: System,
    private readonly to: Destination,
  ) {}

  async post<T>(
    route: string,
    schema: z.ZodType<T>,
    body: AsyncIterable<Buffer> | Buffer,
    report?: Report,
  ): Promise<T> {
    const { url, token, ca, stallMs } = this.to;
    const request = new AbortController();
    const stall = setTimeout(() => request.abort(new Error(`nothing moved for ${stallMs / 1000} s`)), stallMs);
    try {
      const response = await this.system.network.request({
        url: new URL(url.replace(/\/+$/, "") + uploadRoute + route),
        method: "POST",
        headers: { authorization: `Bearer ${token}`, accept: progressType, "content-type": "application/octet-stream" },
        ...{ body, ca, signal: request.signal, onBytes: () => stall.refresh() },
      });
      return this.#answer(response.status, await lastValue(response.body, () => stall.refresh(), report), schema);
    } catch (cause) {
      const known = cause instanceof Fault ? cause : tlsFault(url, cause, "--ca, the host name in --url");
      if (known) throw known;
      const message = `The link to ${url} failed: ${messageOf(cause)}.`;
      const remedy = "Check the network, --url and --ca, and run it again: it continues where it stopped.";
      throw new Fault("unavailable", "link_down", message, remedy, { cause });
    } finally {
      clearTimeout(stall);
      request.abort();
    }
  }

  #answer<T>(status: number, value: unknown, schema: z.ZodType<T>): T {
    const last = lastLine.safeParse(value).data;
    const fault = last?.fault ?? faultBody.safeParse(value).data;
    const tokenRemedy = "Check the token. `hubward tokens add NAME --level courier` on the hub makes one.";
    if (fault) throw Fault.fromJSON(fault.code === "bad_token" ? { ...fault, remedy: tokenRemedy } : fault);
    const answer = schema.safeParse(last?.result ?? value);
    if (status === 200 && answer.success) return answer.data;
    const message = `${this.to.url} answered ${status}, and not as a hub does.`;
    if (status === 413) throw new Fault("unavailable", tooLargeCode, message, "Raise the proxy's limit on a body.");
    if (status === 429 || status >= 500) throw new Fault("unavailable", "hub_unavailable", message, "Try again later.");
    throw new Fault(
      "unavailable",
      "not_the_hub",
      message,
      "Sign in to the network's portal if it has one, or correct --url.",
    );
  }
}

/** The last line of a reply, as JSON. Those before it tell of progress. */
async function lastValue(body: AsyncIterable<Buffer>, onBytes: () => void, report?: Report): Promise<unknown> {
  async function* bounded(): AsyncGenerator<Buffer> {
    let length = 0;
    for await (const chunk of body) {
      onBytes();
      length += chunk.length;
      if (length > mostReplyBytes) return;
      yield chunk;
    }
  }
  let value: unknown;
  for await (const line of createInterface({ input: Readable.from(bounded()) })) {
    value = jsonIn(line);
    const { progress } = progressLine.safeParse(value).data ?? {};
    if (progress) report?.(progress);
  }
  return value;
}
