// Each protocol's rules for a reply, by which a sender decides whether to send its batch again.
import type { MiddlewareHandler } from "hono";
import type { ApiContext } from "../../platform/http/context.js";
import { fieldOf } from "../protobuf/field.js";

export type Signal = "prometheus" | "metrics" | "logs";

const protobuf = "application/x-protobuf";
const versions: Record<string, 1 | 2> = { "prometheus.writerequest": 1, "io.prometheus.write.v2.request": 2 };

/** What the body is, by its Content-Type: a version of remote write, or one of OTLP's two forms. */
export function encodingOf(signal: Signal, c: ApiContext): 1 | 2 | "json" | "protobuf" | undefined {
  const [type, ...parameters] = (c.req.header("content-type") ?? "").toLowerCase().split(/\s*;\s*/);
  if (signal !== "prometheus") return type === "application/json" ? "json" : type === protobuf ? "protobuf" : undefined;
  const name = parameters.find((one) => one.startsWith("proto="))?.replace(/^proto=|"/g, "");
  return type === protobuf || type === "" ? versions[name ?? "prometheus.writerequest"] : undefined;
}

/** OTLP's status and its partial success are both a number and then a text. */
const numberAndText = (number: number, text: string): Buffer =>
  Buffer.concat([fieldOf(1, number), fieldOf(2, Buffer.from(text))]);

export function otlpReply(signal: Signal, c: ApiContext, rejected: number, errorMessage: string): Response {
  if (encodingOf(signal, c) === "json") {
    const count = { [signal === "logs" ? "rejectedLogRecords" : "rejectedDataPoints"]: String(rejected) };
    return Response.json(rejected > 0 ? { partialSuccess: { ...count, errorMessage } } : {});
  }
  const body = rejected > 0 ? fieldOf(1, numberAndText(rejected, errorMessage)) : Buffer.alloc(0);
  return new Response(body, { headers: { "content-type": protobuf } });
}

const grpcCodes: Record<number, number> = { 401: 16, 403: 7, 409: 6, 413: 8, 429: 8, 503: 14 };

function statusFor(signal: Signal, status: number, code: string): number {
  if (code === "unsupported_type") return 415;
  // Prometheus drops a batch on 429 unless it is set not to, and OTLP's senders drop one on 500.
  const isPassing = status === 500 || (status === 429 && signal === "prometheus") || code === "missing_driver";
  return isPassing ? 503 : status;
}

export const telemetryErrors =
  (signal: Signal): MiddlewareHandler =>
  async (c, next) => {
    await next();
    if (c.res.status < 400 || c.res.headers.get("content-type")?.startsWith("text/")) return;
    const own = (await c.res.json()) as { code: string; message: string; remedy: string };
    const [status, message] = [statusFor(signal, c.res.status, own.code), `${own.message} ${own.remedy}`];
    const code = grpcCodes[status] ?? 3;
    const [type, body] =
      signal === "prometheus"
        ? ["text/plain; charset=utf-8", message]
        : encodingOf(signal, c as ApiContext) === "protobuf"
          ? [protobuf, numberAndText(code, message)]
          : ["application/json", JSON.stringify({ code, message })];
    c.res = new Response(body, { status });
    c.header("content-type", type);
  };
