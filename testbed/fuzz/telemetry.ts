import { SparkplugReader } from "../../src/live/mqtt/sparkplug/reader.js";
import { decodeJson, loadDecoder } from "../../src/live/protobuf/decode.js";
import { addLogs, addMetrics } from "../../src/live/telemetry/otlp.js";
import { logsRequest, metricsRequest } from "../../src/live/telemetry/otlp-messages.js";
import { Points } from "../../src/live/telemetry/points.js";
import { addRemoteWrite, decodeRemoteWrite } from "../../src/live/telemetry/prometheus.js";
import { unsnappy } from "../../src/live/telemetry/snappy.js";
import type { Write } from "../../src/table/rows/write.js";
import { encode, type Field, otlpMetrics, pair, remoteWrite, series } from "../live/telemetry-samples.js";
import type { Target } from "./fuzz.js";

type Written = (sample: Buffer | string, items: number, read: (bytes: Buffer, write: Write) => void) => Target;

const fields = (byNumber: Record<number, Field[1]>): Field[] =>
  Object.entries(byNumber).map(([number, value]) => [Number(number), value]);

/** The formats that are Protocol Buffers. */
export async function telemetryTargets(written: Written): Promise<Record<string, Target>> {
  const decode = await loadDecoder();
  const histogram: Field = [4, [...fields({ 1: 5n, 3: 12.5, 12: Buffer.of(4, 2) }), pair(11, 2n, 2n)]];
  const samples = series(
    { __name__: "flow_of_the_first_pump", job: "the pumps of the plant" },
    pair(2, 0.5, 9n),
    histogram,
  );
  const body = fields({ 1: "the oil of the first pump is low, and must be filled up" });
  const record: Field = [2, [...fields({ 2: 9n, 5: body }), pair(6, "line", fields({ 5: [[1, [[3, 7n]]]] }))]];
  const point = { timeUnixNano: "1700000000000000001", count: "3", explicitBounds: [1.5], bucketCounts: ["1", 2] };
  const metrics = otlpMetrics({ name: "the wait for the first pump", histogram: { dataPoints: [point] } });
  const flow = fields({ 1: "the flow of the first pump", 2: 1n, 4: 3n, 10: 5n });
  const array = fields({ 1: "levels", 4: 23n, 16: Buffer.alloc(24, 1) });
  const birth = encode([
    [1, 1_700_000_000_000n],
    [2, flow],
    [2, fields({ 1: "tank", 18: [[2, array]] })],
    [3, 0n],
  ]);
  const senders = { hear: () => false, alive() {}, birth() {}, death() {}, bornOf: () => undefined };
  return {
    snappy: {
      sample: remoteWrite(samples, samples),
      items: 1,
      read: async (bytes) => Math.sign((await unsnappy(bytes, 1 << 20)).length),
    },
    "remote write": written(encode([samples]), 2, (bytes, write) =>
      addRemoteWrite(decodeRemoteWrite(decode, bytes, 1), new Points(write), "t"),
    ),
    "otlp logs": written(encode([[1, [[2, [record]]]]]), 1, (bytes, write) =>
      addLogs(decode(logsRequest, bytes, "it"), new Points(write), "t"),
    ),
    "otlp json": written(metrics, 1, (bytes, write) =>
      addMetrics(decodeJson(metricsRequest, bytes, "it"), new Points(write), "t"),
    ),
    sparkplug: written(birth, 2, (payload, write) =>
      new SparkplugReader(decode, senders).read({ topic: "spBv1.0/g/NBIRTH/n", payload, now: 0 }, write, {
        table: "d.t",
      }),
    ),
  };
}
