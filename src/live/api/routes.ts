// Only the routes' outlines. What answers them is loaded by the first write.
import { z } from "zod";
import type { Api, Call } from "../../platform/http/api.js";
import { precisions } from "../../table/formats/format.js";
import { type Signal, telemetryErrors } from "../telemetry/replies.js";
import { addGreetingRoutes, type InfluxVersion, influxErrors, v3Query, written } from "./influx.js";

export type Format = "line_protocol" | "msgpack" | "ndjson" | "arrow";

const writeQuery = z.lazy(() => {
  const text = z.string().optional();
  const precision = z.enum(["", ...Object.keys(precisions)], "must be ns, us, ms or s").optional();
  return z.object({ db: text, bucket: text, table: text, precision, time: text, time_format: text, timezone: text });
});
type WriteQuery = z.output<typeof writeQuery> & { accept_partial?: string };
/** `influx` is set where the route is InfluxDB's. */
export type WriteCall = Call<unknown, WriteQuery> & { influx?: InfluxVersion };

const routes: [path: string, Format, summary: string, InfluxVersion?][] = [
  ["/write", "line_protocol", "Takes line protocol, as InfluxDB 1 does.", 1],
  ["/api/v2/write", "line_protocol", "Takes line protocol, as InfluxDB 2 does.", 2],
  ["/api/v3/write_lp", "line_protocol", "Takes line protocol, as InfluxDB 3 does.", 3],
  ["/api/v1/write/line-protocol", "line_protocol", "Takes line protocol, as Arc does."],
  ["/api/v1/write/msgpack", "msgpack", "Takes Arc's columnar MessagePack."],
  ["/api/v1/write/ndjson", "ndjson", "Takes one JSON object a line."],
  ["/api/v1/write/arrow", "arrow", "Takes an Arrow IPC stream or file."],
];

const telemetryQuery = z.lazy(() => z.object({ db: z.string().optional(), table: z.string().min(1).optional() }));
const telemetryRoutes: [path: string, Signal, summary: string][] = [
  ["/api/v1/prom/write", "prometheus", "Takes Prometheus's remote write."],
  ["/v1/metrics", "metrics", "Takes OpenTelemetry's metrics."],
  ["/v1/logs", "logs", "Takes OpenTelemetry's logs."],
];

interface Handlers {
  write(format: Format, call: WriteCall): Promise<void>;
  telemetry(signal: Signal, call: WriteCall): Promise<Response>;
  flush(): Promise<void>;
}

export function addWriteRoutes(api: Api, handlers: Handlers): void {
  for (const [path, format, summary, influx] of routes) {
    if (influx) api.app.use(path, influxErrors(influx));
    const query: z.ZodType<WriteQuery> = influx === 3 ? v3Query : writeQuery;
    api.post(path, { summary, access: "write", scoped: true, query }, (call) =>
      handlers.write(format, { ...call, influx }).then(written),
    );
  }
  addGreetingRoutes(api);
  for (const [path, signal, summary] of telemetryRoutes) {
    api.app.use(path, telemetryErrors(signal));
    const spec = { summary, access: "write", scoped: true, query: telemetryQuery } as const;
    api.post(path, spec, (call) => handlers.telemetry(signal, call));
  }

  api.post(
    "/api/v1/write/line-protocol/flush",
    { summary: "Turns all buffered writes into artifacts now.", access: "admin" },
    () => handlers.flush().then(() => ({ status: "success" })),
  );
}
