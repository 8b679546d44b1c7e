import { Readable } from "node:stream";
import { messageOf } from "../../../protocol/fault.js";
import type { Network } from "../../../src/platform/system/network.js";

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: Readable;
}

const silenceMs = 30_000;
const slowestBytesPerMs = 100;

/** The SDKs know this code for a reason to try again. */
const broken = (cause: unknown): Error => Object.assign(new Error(messageOf(cause)), { code: "ECONNRESET" });

/** Carries an SDK's requests by the node's own network, and so through its proxy. None waits for ever. */
export class Transport {
  /** How many requests it has sent, by method. */
  readonly requests = new Map<string, number>();

  constructor(private readonly network: Network) {}

  async send(
    method: string,
    url: URL,
    headers: Record<string, string>,
    body?: string | Buffer | Readable,
  ): Promise<Reply> {
    this.requests.set(method, (this.requests.get(method) ?? 0) + 1);
    const stop = new AbortController();
    const within = <T>(ms: number, work: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => stop.abort(new Error("it does not answer")), ms);
      return work.catch((error: unknown) => Promise.reject(broken(error))).finally(() => clearTimeout(timer));
    };
    const bytes = typeof body === "string" ? Buffer.from(body) : body;
    const sending = this.network.request({ url, method, headers, body: bytes, signal: stop.signal });
    const reply = await within(silenceMs + Number(headers["content-length"] ?? 0) / slowestBytesPerMs, sending);
    const chunks = reply.body[Symbol.asyncIterator]();
    const stream = new Readable({
      read() {
        within(silenceMs, chunks.next()).then(
          ({ done, value }) => this.push(done ? null : value),
          (error: Error) => this.destroy(error),
        );
      },
      destroy(error, done) {
        // After a whole reply this does nothing, and the connection stays for the next request.
        stop.abort();
        done(error);
      },
    });
    // A reader finds the error. Without one, it must not end the process.
    stream.on("error", () => {});
    return { status: reply.status, headers: reply.headers as Reply["headers"], body: stream };
  }
}
