import { createHash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { text } from "node:stream/consumers";
import aws4 from "aws4";
import { sha256 } from "../../../protocol/crypto.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import type { BaseNode } from "../../../src/platform/module.js";
import { jitter } from "../../../src/platform/system/system.js";
import { tagsIn } from "./xml.js";

export interface S3Place {
  /** `s3://bucket/prefix`. */
  url: string;
  /** Unset for AWS. */
  endpoint?: string;
  region: string;
}

export interface Request {
  method: "GET" | "HEAD" | "PUT" | "POST" | "DELETE";
  /** Unset for a request about the bucket. */
  key?: string;
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: Buffer;
  /** Statuses besides 2xx that are an answer, not an error. */
  expect?: number[];
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: AsyncIterable<Buffer>;
}

export type S3Node = Pick<BaseNode, "system" | "secrets">;

const attempts = 4;
const silenceMs = 30_000;
const slowestBytesPerMs = 100;
const credentialsLastMs = 10_000;
/** The codes that S3 asks to be retried although their status is not 5xx. */
const passing = ["RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "SlowDown", "InternalError"];

const encode = (part: string): string =>
  encodeURIComponent(part).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

/** An error that S3 itself sent. */
class Refusal extends Error {
  readonly isPassing: boolean;

  constructor(status: number, xml: string) {
    const [[code = `status ${status}`], [detail]] = [tagsIn(xml, "Code"), tagsIn(xml, "Message")];
    super(detail ? `${code} (${detail})` : code);
    this.isPassing = status >= 500 || status === 429 || passing.includes(code);
  }
}

/** Signed requests to one bucket, with retries. Its keys come from the node's secrets, and from nowhere else. */
export class S3Client {
  /** How many requests it has sent, by method. */
  readonly requests = new Map<string, number>();
  readonly #base: string;
  #credentials?: { readAt: number; keys: aws4.Credentials };

  constructor(
    private readonly node: S3Node,
    private readonly place: S3Place,
  ) {
    const bucket = new URL(place.url).host;
    const aws = `s3.${place.region}.amazonaws.com`;
    // AWS's certificate covers no bucket that has a dot in its name.
    const own = bucket.includes(".") ? `https://${aws}/${bucket}` : `https://${bucket}.${aws}`;
    this.#base = place.endpoint ? `${place.endpoint.replace(/\/+$/, "")}/${bucket}` : own;
    this.#keys();
  }

  /** `read` is part of each attempt, so a reply that is cut short is asked for again. */
  async send<T>(request: Request, read: (reply: Reply) => Promise<T>): Promise<T> {
    const { system } = this.node;
    for (let attempt = 1; ; attempt++) {
      try {
        return await read(await this.#attempt(request));
      } catch (error) {
        if (!(error instanceof Refusal) && codeOf(error) !== "storage_unavailable") throw error;
        const cause = error instanceof Fault ? error.cause : error;
        if (attempt === attempts || (cause instanceof Refusal && !cause.isPassing)) throw this.#fault(cause);
      }
      await system.clock.sleep(jitter(system, 100 * 3 ** attempt));
    }
  }

  /** For requests that answer in XML. A completion can fail after its status has said 200. */
  call(request: Request): Promise<Omit<Reply, "body"> & { xml: string }> {
    return this.send(request, async ({ status, headers, body }) => {
      const xml = await text(body);
      if (status === 200 && /^(<\?xml[^>]*>)?\s*<Error[ >]/.test(xml.trim())) throw new Refusal(500, xml);
      return { status, headers, xml };
    });
  }

  async #attempt({ method, key, query = {}, body, expect = [], ...request }: Request): Promise<Reply> {
    const search = Object.entries(query).map(([name, value]) => `${name}=${encode(value)}`);
    const path = key === undefined ? "" : `/${key.split("/").map(encode).join("/")}`;
    const url = new URL(`${this.#base}${path}${search.length > 0 ? `?${search.join("&")}` : ""}`);
    const headers = {
      ...request.headers,
      // S3 checks both hashes, and refuses a body that was damaged on the way.
      "X-Amz-Content-Sha256": sha256(body ?? ""),
      ...(body && {
        "content-length": `${body.length}`,
        "content-md5": createHash("md5").update(body).digest("base64"),
      }),
    };
    const unsigned = { service: "s3", region: this.place.region, host: url.host, path: url.pathname + url.search };
    const signed = aws4.sign({ ...unsigned, method, headers }, this.#keys()).headers as Record<string, string>;
    this.requests.set(method, (this.requests.get(method) ?? 0) + 1);

    const stop = new AbortController();
    const within = <T>(ms: number, work: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => stop.abort(new Error("it does not answer")), ms);
      return work.catch((error: unknown) => Promise.reject(this.#fault(error))).finally(() => clearTimeout(timer));
    };
    const sending = this.node.system.network.request({ url, method, headers: signed, body, signal: stop.signal });
    const reply = await within(silenceMs + (body?.length ?? 0) / slowestBytesPerMs, sending);
    async function* watched(): AsyncGenerator<Buffer> {
      const chunks = reply.body[Symbol.asyncIterator]();
      try {
        for (let next = await within(silenceMs, chunks.next()); !next.done; ) {
          yield next.value;
          next = await within(silenceMs, chunks.next());
        }
      } finally {
        await chunks.return?.();
      }
    }
    const { status } = reply;
    if ((status >= 200 && status < 300) || expect.includes(status)) return { ...reply, body: watched() };
    throw new Refusal(status, await text(watched()));
  }

  /** Read again now and then, so that keys can be rotated without a restart. */
  #keys(): aws4.Credentials {
    const { secrets, system } = this.node;
    const now = system.clock.elapsed();
    if (!this.#credentials || now - this.#credentials.readAt > credentialsLastMs) {
      const [accessKeyId, secretAccessKey, sessionToken] = ["access_key_id", "secret_access_key", "session_token"].map(
        (name) => {
          const found = secrets.find(`s3_${name}`) ?? system.env[`AWS_${name.toUpperCase()}`];
          return found ?? (name === "session_token" ? undefined : secrets.require(`s3_${name}`));
        },
      );
      this.#credentials = { readAt: now, keys: { accessKeyId, secretAccessKey, sessionToken } };
    }
    return this.#credentials.keys;
  }

  /** Whatever is wrong with the bucket, a spoke should try again later. */
  #fault(cause: unknown): Fault {
    const remedy =
      cause instanceof Refusal && !cause.isPassing
        ? "Check the storage settings, that the bucket exists, and the secrets s3_access_key_id and s3_secret_access_key."
        : "Check the S3 service. The hub carries on by itself when it is back.";
    const message = `The hub's storage at ${this.place.url} cannot be used: ${messageOf(cause)}.`;
    const details = { reason: "hub_unavailable", retry_after: 5 };
    return new Fault("unavailable", "storage_unavailable", message, remedy, { cause, details });
  }

  /** For a reply whose status was fine, and whose content was not. */
  refusal(xml: string): Fault {
    return this.#fault(new Refusal(400, xml));
  }
}
