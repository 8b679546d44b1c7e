import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import type { Site } from "../harness/site.js";

export interface Answer {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: Buffer;
  /** Closes the connection after this many bytes of the body. Below 0, not even the head is sent. */
  cutAt?: number;
}

/** Answers in a service's place. `pass` gives it the request, and returns what it said. */
export type Trouble = (request: http.IncomingMessage, pass: () => Promise<Answer>) => Answer | Promise<Answer>;

export const ok = (body = ""): Answer => ({ status: 200, headers: {}, body: Buffer.from(body) });

export const refusal = (status: number, code: string, message = code): Answer => ({
  status,
  headers: { "content-type": "application/xml", "x-ms-error-code": code },
  body: Buffer.from(`<?xml version="1.0"?><Error><Code>${code}</Code><Message>${message}</Message></Error>`),
});

/** A proxy in front of a storage service, which misbehaves as it is told to. */
export class Front {
  endpoint = "";
  /** How many requests have met trouble. */
  troubled = 0;
  #rule?: { applies(request: http.IncomingMessage): unknown; trouble: Trouble; left: number };

  static async of(site: Site, endpoint: string): Promise<Front> {
    const [front, target] = [new Front(), new URL(endpoint)];
    const url = await site.http((request, response) => {
      front.#serve(target, request, response).catch(() => response.destroy());
    });
    front.endpoint = url + target.pathname.replace(/\/$/, "");
    return front;
  }

  set(applies: (request: http.IncomingMessage) => unknown, trouble: Trouble, times = Number.POSITIVE_INFINITY): void {
    [this.#rule, this.troubled] = [{ applies, trouble, left: times }, 0];
  }

  clear(): void {
    this.#rule = undefined;
  }

  async #serve({ port }: URL, request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const sent = await buffer(request);
    async function pass(): Promise<Answer> {
      const { method, url: path, headers } = request;
      const forward = http.request({ host: "127.0.0.1", port, method, path, headers, agent: false }).end(sent);
      const [reply] = (await once(forward, "response")) as [http.IncomingMessage];
      return { status: reply.statusCode ?? 0, headers: reply.headers, body: await buffer(reply) };
    }
    const rule = this.#rule;
    const trouble = rule?.applies(request) && rule.left-- > 0 ? rule.trouble : undefined;
    if (trouble) this.troubled++;
    const { status, headers, body, cutAt } = await (trouble ? trouble(request, pass) : pass());
    if (cutAt !== undefined && cutAt < 0) return void response.destroy();
    const { "transfer-encoding": _, ...kept } = headers;
    response.writeHead(status, { ...kept, "content-length": body.length });
    if (cutAt === undefined) response.end(body);
    else response.write(body.subarray(0, cutAt), () => response.destroy());
  }
}
