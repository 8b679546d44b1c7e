import { OTLPLogExporter as JsonLogs } from "@opentelemetry/exporter-logs-otlp-http";
import { OTLPLogExporter as ProtobufLogs } from "@opentelemetry/exporter-logs-otlp-proto";
import { OTLPMetricExporter as JsonMetrics } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPMetricExporter as ProtobufMetrics } from "@opentelemetry/exporter-metrics-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import { AggregationType, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { startNodeExporter, startPrometheus } from "../services/prometheus.js";
import { textRows } from "./fixture.js";

async function setUp() {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship", { mode: "daemon", settings: { listen: "127.0.0.1:0" } });
  const token = await spoke.node.tokens.add("collector", "write");
  return { site, spoke, token, rows: (sql) => spoke.sync().then(() => textRows(hub, sql)) };
}

test("all that Prometheus has of a node exporter reaches one table of the hub, and so does the end of its series", async () => {
  const { site, spoke, token, rows } = await setUp();
  const exporter = await startNodeExporter(site);
  const url = await startPrometheus(site, exporter.address, `${spoke.url}/api/v1/prom/write`, token);
  const has = (where) =>
    eventually(where, async () => (await rows(`FROM prometheus.samples WHERE ${where}`).catch(() => [])).length > 0);
  await has("metric = 'up' AND value = 1");
  await exporter.server.stop();
  await has("metric = 'up' AND value = 0 AND time > (SELECT max(time) FROM prometheus.samples WHERE stale)");

  const { data } = await (await fetch(`${url}/api/v1/query?query={__name__=~"node_.%2B"}[5m]`)).json();
  const line = (name, mode, ms, value) => `${name} ${mode} ${ms} ${Number(value)}`;
  const theirs = data.result.flatMap(({ metric, values }) =>
    values.map(([time, value]) => line(metric.__name__, metric.mode ?? null, Math.round(time * 1000), value)),
  );
  const sql =
    "SELECT metric, mode, epoch_ms(time), value FROM prometheus.samples WHERE metric LIKE 'node_%' AND stale IS NULL";
  expect(theirs.length).toBeGreaterThan(100);
  expect((await rows(sql)).map((row) => line(...row)).sort()).toEqual(theirs.sort());
  expect(await rows("SELECT value FROM prometheus.samples WHERE metric = 'node_boot_time_seconds' AND stale")).toEqual([
    [null],
  ]);
});

test.each([
  ["protobuf", ProtobufMetrics, ProtobufLogs],
  ["JSON", JsonMetrics, JsonLogs],
])("the OpenTelemetry SDK's metrics and logs reach the hub, in %s", async (_, Metrics, Logs) => {
  const { spoke, token, rows } = await setUp();
  const to = (path) => ({ url: spoke.url + path, headers: { authorization: `Bearer ${token}` }, compression: "gzip" });
  const resource = resourceFromAttributes({ "service.name": "pumps" });
  const meters = new MeterProvider({
    resource,
    readers: [new PeriodicExportingMetricReader({ exporter: new Metrics(to("/v1/metrics")) })],
    views: [{ instrumentName: "spread", aggregation: { type: AggregationType.EXPONENTIAL_HISTOGRAM } }],
  });
  const meter = meters.getMeter("plant");
  meter.createCounter("starts", { valueType: 0 }).add(3, { line: 7 });
  meter.createGauge("flow", { unit: "m3/h" }).record(-12.3, { line: 7 });
  const waits = meter.createHistogram("waits", { advice: { explicitBucketBoundaries: [1] } });
  const spread = meter.createHistogram("spread");
  for (const value of [0, 3, 100]) for (const one of [waits, spread]) one.record(value);
  await meters.shutdown();
  const columns = 'metric, metric_type, value, metric_unit, line, count, sum, max, "service.name"';
  expect(await rows(`SELECT ${columns} FROM otel.metrics ORDER BY 1`)).toEqual([
    ["flow", "gauge", "-12.3", "m3/h", "7", null, null, null, "pumps"],
    ["spread", "exponential_histogram", null, null, null, "3", "103.0", "100.0", "pumps"],
    ["starts", "counter", "3.0", null, "7", null, null, null, "pumps"],
    ["waits", "histogram", null, null, null, "3", "103.0", "100.0", "pumps"],
  ]);
  const [exponential, explicit] = (await rows("SELECT buckets FROM otel.metrics WHERE count > 0 ORDER BY metric")).map(
    ([text]) => JSON.parse(text),
  );
  expect(explicit).toEqual([
    { lower: "-Infinity", upper: 1, count: 1 },
    { lower: 1, upper: "Infinity", count: 2 },
  ]);
  const holds = (value, at) => exponential[at].lower <= value && value <= exponential[at].upper;
  expect([0, 3, 100].map(holds)).toEqual([true, true, true]);

  const processors = [new BatchLogRecordProcessor({ exporter: new Logs(to("/v1/logs")) })];
  const loggers = new LoggerProvider({ resource, processors });
  const logger = loggers.getLogger("plant", "1.2");
  logger.emit({ timestamp: [1_700_000_000, 5], severityNumber: 13, body: "Öl low", attributes: { tags: ["a"] } });
  logger.emit({ timestamp: [1_700_000_001, 0], body: { level: 0.5 } });
  await loggers.shutdown();
  expect(await rows("SELECT epoch_ms(time), _nanos, severity, body, tags, scope FROM otel.logs ORDER BY 1")).toEqual([
    ["1700000000000", "5", "WARN", "Öl low", '["a"]', "plant"],
    ["1700000001000", "0", null, '{"level":0.5}', null, "plant"],
  ]);
});
