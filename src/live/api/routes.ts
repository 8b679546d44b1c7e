// Only the routes' outlines. What answers them is loaded by the first write.
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import { type Api, badRequest, type Call } from "../../platform/http/api.js";
import { readBody } from "../../platform/http/body.js";
import { precisions } from "../../table/formats/format.js";

export type Format = "line_protocol" | "msgpack" | "ndjson" | "arrow";

const writeQuery = z.lazy(() => {
  const text = z.string().optional();
  const precision = z.enum(["", ...Object.keys(precisions)], "must be ns, us, ms or s").optional();
  return z.object({ db: text, bucket: text, table: text, precision, time: text, time_format: text, timezone: text });
});
export type WriteCall = Call<unknown, z.output<typeof writeQuery>>;

const routes: [path: string, Format, summary: string][] = [
  ["/write", "line_protocol", "Takes line protocol, as InfluxDB 1 does."],
  ["/api/v2/write", "line_protocol", "Takes line protocol, as InfluxDB 2 does."],
  ["/api/v1/write/line-protocol", "line_protocol", "Takes line protocol, as Arc does."],
  ["/api/v1/write/msgpack", "msgpack", "Takes Arc's columnar MessagePack."],
  ["/api/v1/write/ndjson", "ndjson", "Takes one JSON object a line."],
  ["/api/v1/write/arrow", "arrow", "Takes an Arrow IPC stream or file."],
];

/** Clients choose their protocol by this number. 1.8 is the release that has both write routes. */
const influxVersion = { "x-influxdb-version": "1.8-hubward", "x-influxdb-build": "Hubward" };
const influxCodes: Record<number, string> = {
  400: "invalid",
  401: "unauthorized",
  403: "forbidden",
  409: "conflict",
  413: "request too large",
  429: "too many requests",
  503: "unavailable",
};

/** InfluxDB 1 repeats an error in a header, and InfluxDB 2 has a fixed list of codes. */
const influxErrors: MiddlewareHandler = async (c, next) => {
  await next();
  const { status, headers } = c.res;
  if (status < 400) return;
  const fault = (await c.res.json()) as { code: string; message: string };
  const code = c.req.path === "/write" ? fault.code : (influxCodes[status] ?? "internal error");
  c.res = Response.json({ ...fault, code, hubward_code: fault.code }, { status, headers });
  c.header("x-influxdb-error", fault.message.replace(/[^ -~]/g, "?").slice(0, 500));
};

export function addWriteRoutes(
  api: Api,
  handlers: { write(format: Format, call: WriteCall): Promise<void>; flush(): Promise<void> },
): void {
  const done = (): Response => new Response(null, { status: 204, headers: influxVersion });
  const writer = { access: "write", scoped: true } as const;

  api.app.use("/write", influxErrors).use("/api/v2/write", influxErrors);
  for (const [path, format, summary] of routes) {
    api.post(path, { summary, ...writer, query: writeQuery }, (call) => handlers.write(format, call).then(done));
  }

  api.get("/ping", { summary: "Answers InfluxDB's check for a live server.", access: "public" }, done);

  api.post("/query", { summary: "Agrees to the CREATE DATABASE that collectors send.", ...writer }, async ({ c }) => {
    const statement = c.req.query("q") ?? new URLSearchParams(String(await readBody(c, 4096))).get("q") ?? "";
    if (/^\s*create\s+database\s[^;]*;?\s*$/i.test(statement)) return { results: [{ statement_id: 0 }] };
    throw badRequest("InfluxQL is not answered here; a hub takes SQL at /api/v1/query");
  });

  api.post(
    "/api/v1/write/line-protocol/flush",
    { summary: "Turns all buffered writes into artifacts now.", access: "admin" },
    () => handlers.flush().then(() => ({ status: "success" })),
  );
}
