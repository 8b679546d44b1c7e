// The fields of OpenTelemetry's protocol that are stored.
import type { Kind } from "../protobuf/decode.js";
import {
  bool,
  bytes,
  double,
  enumeration,
  fixed64,
  hex,
  int64,
  message,
  sfixed64,
  sint32,
  string,
  uint32,
  uint64,
} from "../protobuf/decode.js";

export interface AnyValue {
  stringValue?: string;
  boolValue?: boolean;
  intValue?: bigint;
  doubleValue?: number;
  arrayValue?: { values?: AnyValue[] };
  kvlistValue?: { values?: Attribute[] };
  bytesValue?: Buffer;
}

export interface Attribute {
  key?: string;
  value?: AnyValue;
}

const anyValue: Kind<AnyValue> = message(() => ({
  stringValue: [1, string],
  boolValue: [2, bool],
  intValue: [3, int64],
  doubleValue: [4, double],
  arrayValue: [5, message(() => ({ values: [1, [anyValue]] }))],
  kvlistValue: [6, message(() => ({ values: [1, [attribute]] }))],
  bytesValue: [7, bytes],
}));
const attribute: Kind<Attribute> = message(() => ({ key: [1, string], value: [2, anyValue] }));
export const resource = message(() => ({ attributes: [1, [attribute]] }));
export const scope = message(() => ({ name: [1, string], version: [2, string], attributes: [3, [attribute]] }));

export const exemplar = message(() => ({
  timeUnixNano: [2, fixed64],
  asDouble: [3, double],
  spanId: [4, hex],
  traceId: [5, hex],
  asInt: [6, sfixed64],
  filteredAttributes: [7, [attribute]],
}));
const numberPoint = message(() => ({
  startTimeUnixNano: [2, fixed64],
  timeUnixNano: [3, fixed64],
  asDouble: [4, double],
  exemplars: [5, [exemplar]],
  asInt: [6, sfixed64],
  attributes: [7, [attribute]],
  flags: [8, uint32],
}));
const histogramPoint = message(() => ({
  startTimeUnixNano: [2, fixed64],
  timeUnixNano: [3, fixed64],
  count: [4, fixed64],
  sum: [5, double],
  bucketCounts: [6, [fixed64]],
  explicitBounds: [7, [double]],
  exemplars: [8, [exemplar]],
  attributes: [9, [attribute]],
  flags: [10, uint32],
  min: [11, double],
  max: [12, double],
}));
const buckets = message(() => ({ offset: [1, sint32], bucketCounts: [2, [uint64]] }));
const exponentialPoint = message(() => ({
  attributes: [1, [attribute]],
  startTimeUnixNano: [2, fixed64],
  timeUnixNano: [3, fixed64],
  count: [4, fixed64],
  sum: [5, double],
  scale: [6, sint32],
  zeroCount: [7, fixed64],
  positive: [8, buckets],
  negative: [9, buckets],
  flags: [10, uint32],
  exemplars: [11, [exemplar]],
  min: [12, double],
  max: [13, double],
  zeroThreshold: [14, double],
}));
const summaryPoint = message(() => ({
  startTimeUnixNano: [2, fixed64],
  timeUnixNano: [3, fixed64],
  count: [4, fixed64],
  sum: [5, double],
  quantileValues: [6, [message(() => ({ quantile: [1, double], value: [2, double] }))]],
  attributes: [7, [attribute]],
  flags: [8, uint32],
}));
export const points = { numberPoint, histogramPoint, exponentialPoint, summaryPoint };

export interface Data<Point> {
  dataPoints?: Point[];
  aggregationTemporality?: number;
  isMonotonic?: boolean;
}

const dataOf = <Point>(point: Kind<Point>): Kind<Data<Point>> =>
  message(() => ({
    dataPoints: [1, [point]],
    aggregationTemporality: [2, enumeration("AGGREGATION_TEMPORALITY_", ["UNSPECIFIED", "DELTA", "CUMULATIVE"])],
    isMonotonic: [3, bool],
  }));
const metric = message(() => ({
  name: [1, string],
  unit: [3, string],
  gauge: [5, dataOf(numberPoint)],
  sum: [7, dataOf(numberPoint)],
  histogram: [9, dataOf(histogramPoint)],
  exponentialHistogram: [10, dataOf(exponentialPoint)],
  summary: [11, dataOf(summaryPoint)],
}));
const scopeMetrics = message(() => ({ scope: [1, scope], metrics: [2, [metric]] }));
const resourceMetrics = message(() => ({ resource: [1, resource], scopeMetrics: [2, [scopeMetrics]] }));
export const metricsRequest = message(() => ({ resourceMetrics: [1, [resourceMetrics]] }));

const levels = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
export const severities = ["UNSPECIFIED", ...levels.flatMap((level) => ["", 2, 3, 4].map((step) => level + step))];
const logRecord = message(() => ({
  timeUnixNano: [1, fixed64],
  severityNumber: [2, enumeration("SEVERITY_NUMBER_", severities)],
  severityText: [3, string],
  body: [5, anyValue],
  attributes: [6, [attribute]],
  traceId: [9, hex],
  spanId: [10, hex],
  observedTimeUnixNano: [11, fixed64],
  eventName: [12, string],
}));
const scopeLogs = message(() => ({ scope: [1, scope], logRecords: [2, [logRecord]] }));
const resourceLogs = message(() => ({ resource: [1, resource], scopeLogs: [2, [scopeLogs]] }));
export const logsRequest = message(() => ({ resourceLogs: [1, [resourceLogs]] }));
