// What InfluxDB's collectors and clients expect around a write: its replies, and the routes that they call first.
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import { type Api, badRequest } from "../../platform/http/api.js";
import { readBody } from "../../platform/http/body.js";

export type InfluxVersion = 1 | 2 | 3;

/** Clients choose their protocol by this number. 1.8 is the release that has both older write routes. */
const version = "1.8-hubward";
export const written = (): Response =>
  new Response(null, { status: 204, headers: { "x-influxdb-version": version, "x-influxdb-build": "Hubward" } });

const longUnits: Record<string, string> = { second: "s", millisecond: "ms", microsecond: "us", nanosecond: "ns" };

/** `no_sync` only permits an early reply, so it is checked and then has nothing to change. */
export const v3Query = z.lazy(() => {
  const flag = z.enum(["true", "false"], "must be true or false").optional();
  const units = ["auto", ...Object.entries(longUnits).flat(), "u", "n"];
  const precision = z
    .enum(units, "must be auto, second, millisecond, microsecond or nanosecond")
    .default("auto")
    .transform((unit) => longUnits[unit] ?? unit);
  return z.object({ db: z.string("must name a database").min(1), precision, accept_partial: flag, no_sync: flag });
});

interface Refusal {
  status: number;
  body: { code: string; message: string; error: string; data?: unknown; over_limit?: boolean };
}

const v2Codes: Record<number, string> = {
  400: "invalid",
  401: "unauthorized",
  403: "forbidden",
  409: "conflict",
  413: "request too large",
  429: "too many requests",
  503: "unavailable",
};

const inWordsOf: Record<InfluxVersion, (refusal: Refusal) => Refusal> = {
  // Telegraf's output for InfluxDB 1 drops a batch on any 4xx.
  1: ({ status, body }) => ({ status: status === 429 ? 503 : status, body }),
  2: ({ status, body }) => ({ status, body: { ...body, code: v2Codes[status] ?? "internal error" } }),
  // Its clients tell by these very words whether the good lines were stored.
  3({ status, body }) {
    if (!body.data) return { status, body };
    const isPartial = Array.isArray(body.data);
    const error = isPartial ? "partial write of line protocol occurred" : "line protocol parsing error";
    return { status: isPartial && body.over_limit ? 422 : status, body: { ...body, error } };
  },
};

export const influxErrors =
  (influx: InfluxVersion): MiddlewareHandler =>
  async (c, next) => {
    await next();
    if (c.res.status < 400) return;
    const own = (await c.res.json()) as Refusal["body"];
    const { status, body } = inWordsOf[influx]({ status: c.res.status, body: own });
    c.res = Response.json({ ...body, hubward_code: own.code }, { status, headers: c.res.headers });
    c.header("x-influxdb-error", own.message.replace(/[^ -~]/g, "?").slice(0, 500));
  };

export function addGreetingRoutes(api: Api): void {
  api.get("/ping", { summary: "Answers InfluxDB's check for a live server.", access: "public" }, ({ c }) => {
    const isVerbose = !["", "0", "false"].includes(c.req.query("verbose") ?? "");
    return isVerbose ? Response.json({ version }, { headers: written().headers }) : written();
  });

  const summary = "Agrees to the CREATE DATABASE that collectors send.";
  api.post("/query", { summary, access: "write", scoped: true }, async ({ c }) => {
    const statement = c.req.query("q") ?? new URLSearchParams(String(await readBody(c, 4096))).get("q") ?? "";
    if (/^\s*create\s+database\s[^;]*;?\s*$/i.test(statement)) return { results: [{ statement_id: 0 }] };
    throw badRequest("InfluxQL is not answered here; a hub takes SQL at /api/v1/query");
  });
}
