import zlib from "node:zlib";
import snappy from "snappyjs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { textRows, writerTo } from "./fixture.js";
import { encode, otlpMetrics, pair, remoteWrite, series } from "./telemetry-samples.js";

const [protobuf, json] = ["application/x-protobuf", "application/json"].map((type) => ({ "content-type": type }));
const prom = "/api/v1/prom/write";

async function setUp(settings) {
  const hub = await startHub(testSite(), { settings });
  const rows = (sql) => hub.call("POST", "/api/v1/write/line-protocol/flush", {}).then(() => textRows(hub, sql));
  return { hub, post: await writerTo(hub), rows };
}

test("remote write keeps values exact, stores a retry once, and leaves out only what is bad", async () => {
  const { post, rows } = await setUp({ "ingest.max_columns": 10 });
  const stale = Buffer.from("09020000000000f07f1004", "hex");
  // Schema 0, with two buckets from index 1 that hold 2 and 3. Signed numbers are doubled on the wire.
  const histogram = [4, [[1, 5n], [3, 12.5], pair(11, 2n, 2n), [12, Buffer.of(4, 2)], [15, 5n]]];
  const body = remoteWrite(
    series({ __name__: "a", value: "x", job: "" }, pair(2, 0.1, 1n), pair(2, Number.NaN, 2n), pair(2, -0, 3n), [
      2,
      stale,
    ]),
    series({ __name__: "h" }, histogram),
  );
  for (let tries = 0; tries < 2; tries++) expect((await post(prom, body, protobuf)).status).toBe(204);
  const buckets = '[{"lower":1,"upper":2,"count":2},{"lower":2,"upper":4,"count":3}]';
  const sql = "SELECT metric, value, stale, value_original, count, buckets FROM prometheus.samples ORDER BY time";
  expect(await rows(sql)).toEqual([
    ["a", "0.1", null, "x", null, null],
    ["a", "nan", null, "x", null, null],
    ["a", "-0.0", null, "x", null, null],
    ["a", null, "true", "x", null, null],
    ["h", null, null, null, "5", buckets],
  ]);

  const sample = pair(2, 1, 9n);
  const wide = series({ __name__: "wide", a: "1", b: "2", c: "3" }, sample);
  const partial = await post(
    prom,
    remoteWrite(series({ job: "j" }, sample), wide, series({ __name__: "ok" }, sample)),
    protobuf,
  );
  expect([partial.status, partial.headers.get("x-prometheus-remote-write-samples-written")]).toEqual([400, "1"]);
  expect(await partial.text()).toMatch(/2 samples left out.*no __name__.*max_columns/);

  const symbols = ["", "__name__", "second"].map((symbol) => [4, symbol]);
  const second = remoteWrite(...symbols, [5, [[1, Buffer.of(1, 2)], sample]]);
  const type = (name) => ({ "content-type": `application/x-protobuf;proto=${name}` });
  expect((await post(prom, second, type("io.prometheus.write.v2.Request"))).status).toBe(204);
  expect((await post(prom, second, type("io.prometheus.write.v3.Request"))).status).toBe(415);
  expect(await rows("SELECT metric FROM prometheus.samples WHERE value = 1 ORDER BY 1")).toEqual([["ok"], ["second"]]);
});

test("OTLP's JSON keeps every digit, and a bad point is a partial success", async () => {
  const { hub, post, rows } = await setUp();
  const point = { timeUnixNano: "1700000000000000001", attributes: [{ key: "host", value: { stringValue: "b" } }] };
  const body = otlpMetrics(
    { name: "n", sum: { isMonotonic: true, dataPoints: [{ ...point, asInt: "9223372036854775807" }, point] } },
    { name: "gone", gauge: { dataPoints: [{ ...point, flags: 1 }] } },
  );
  const reply = await post("/v1/metrics", zlib.gzipSync(body), { ...json, "content-encoding": "gzip" });
  expect([reply.status, await reply.json()]).toEqual([
    200,
    { partialSuccess: { rejectedDataPoints: "1", errorMessage: expect.stringContaining("no value") } },
  ]);
  const sql = 'SELECT metric_type, value_int, stale, _nanos, host, "resource.host" FROM otel.metrics ORDER BY 1';
  expect(await rows(sql)).toEqual([
    ["counter", "9223372036854775807", null, "1", "b", "a"],
    ["gauge", null, "true", "1", "b", "a"],
  ]);

  const gauges = [0.1, "NaN", 1e300].map((asDouble) => ({ ...point, asDouble }));
  await post("/v1/metrics", otlpMetrics({ name: "g", gauge: { dataPoints: gauges } }), json);
  expect((await rows("SELECT value FROM otel.metrics WHERE metric = 'g' ORDER BY 1")).flat()).toEqual([
    "0.1",
    "1e+300",
    "nan",
  ]);

  const misdirected = await post("/v1/logs", body, json);
  expect([misdirected.status, await misdirected.json()]).toEqual([
    400,
    { code: 3, message: expect.stringContaining("resourceMetrics") },
  ]);
  expect((await post("/v1/logs", body, { "content-type": "text/plain" })).status).toBe(415);
  const stranger = await fetch(`${hub.url}/v1/logs`, { method: "POST", headers: protobuf });
  expect([stranger.status, stranger.headers.get("content-type")]).toEqual([401, "application/x-protobuf"]);
  expect([...Buffer.from(await stranger.arrayBuffer()).subarray(0, 3)]).toEqual([8, 16, 18]);
});

test("a body that is cut short, or would grow without bound, is refused whole", async () => {
  const { post } = await setUp({ "ingest.max_body": "5MB" });
  const status = async (...request) => (await post(...request)).status;
  const plain = encode([series({ __name__: "a" }, pair(2, 1, 1n))]);
  const lacksLastByte = Buffer.concat([Buffer.of(plain.length), snappy.compress(plain.subarray(0, -1)).subarray(1)]);
  expect(await status(prom, lacksLastByte, protobuf)).toBe(400);
  expect(await status(prom, snappy.compress(Buffer.alloc(6e6)), protobuf)).toBe(413);
  expect(await status("/v1/logs", Buffer.alloc(4.2e6, Buffer.of(10, 0)), protobuf)).toBe(413);
  const samples = Array(1000).fill(pair(2, 1, 1n));
  expect(await status(prom, remoteWrite(series({ __name__: "a".repeat(1e5) }, ...samples)), protobuf)).toBe(413);
});

test("a full buffer is told so that each sender tries again", async () => {
  const { post } = await setUp({ "ingest.max_buffer": "1kB", "ingest.flush_age": "1h" });
  const body = remoteWrite(series({ __name__: "a".repeat(2000) }, pair(2, 1, 1n)));
  expect((await post(prom, body, protobuf)).status).toBe(204);
  const replies = [await post(prom, body, protobuf), await post("/v1/logs", "{}", json)];
  expect(replies.map(({ status, headers }) => [status, headers.get("retry-after")])).toEqual([
    [503, "1"],
    [429, "1"],
  ]);
});
