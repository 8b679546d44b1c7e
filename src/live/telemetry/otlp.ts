// OpenTelemetry's metrics and logs as rows.
import { Misfit } from "../../table/types.js";
import type { ValueOf } from "../protobuf/decode.js";
import { type Bucket, boundedBucket, bucketsText, exponentialBucket, zeroBucket } from "./buckets.js";
import type * as otlp from "./otlp-messages.js";
import { type AnyValue, type Attribute, type Data, severities } from "./otlp-messages.js";
import { type Cell, jsonOf, numberCells, type Point, type Points } from "./points.js";

type Cells = Point["cells"];
type PointOf<Name extends keyof typeof otlp.points> = ValueOf<(typeof otlp.points)[Name]>;
type Common = Omit<PointOf<"numberPoint">, "asInt" | "asDouble">;
type Scope = ValueOf<typeof otlp.scope>;

const noRecordedValue = 1;
const unset: Cells = Object.fromEntries(
  ["value", "value_int", "stale", "count", "sum", "min", "max", "buckets", "quantiles"].map((name) => [
    name,
    undefined,
  ]),
);

const scalarOf = (value: AnyValue): Cell | undefined =>
  value.stringValue ?? value.boolValue ?? value.intValue ?? value.doubleValue;

const objectOf = (attributes: Attribute[] = []): object =>
  Object.fromEntries(attributes.map(({ key = "", value }) => [key, plainOf(value)]));

function plainOf(value: AnyValue = {}): unknown {
  if (value.arrayValue) return (value.arrayValue.values ?? []).map(plainOf);
  if (value.kvlistValue) return objectOf(value.kvlistValue.values);
  return scalarOf(value) ?? value.bytesValue?.toString("base64") ?? null;
}

function cellOf(value: AnyValue = {}): Cell | undefined {
  return value.arrayValue || value.kvlistValue ? jsonOf(plainOf(value)) : (scalarOf(value) ?? value.bytesValue);
}

type Shared = [owner: string, attributes: [string, Cell | undefined][]][];

const cellsOf = (attributes: Attribute[] = []): Shared[number][1] =>
  attributes.map(({ key = "", value }) => [key, cellOf(value)]);

/** A point's own attribute keeps its name. The same one of its scope or resource gets that as a prefix. */
function labelsOf(own: Attribute[] | undefined, shared: Shared, { write }: Points): Point["labels"] {
  const labels = new Map(cellsOf(own));
  for (const [owner, attributes] of shared) {
    write.spend(attributes.length >> 2);
    for (const [key, cell] of attributes) labels.set(labels.has(key) ? `${owner}.${key}` : key, cell);
  }
  return labels;
}

const scopeCells = ({ name, version }: Scope = {}): Cells => ({
  scope: name || undefined,
  scope_version: version || undefined,
});

const exemplarsText = (exemplars: ValueOf<typeof otlp.exemplar>[]): string =>
  jsonOf(
    exemplars.map((one) => ({
      ...{ time_unix_nano: one.timeUnixNano, value: one.asInt ?? one.asDouble },
      ...{ trace_id: one.traceId, span_id: one.spanId, attributes: objectOf(one.filteredAttributes) },
    })),
  );

function valueCells({ asInt, asDouble }: PointOf<"numberPoint">): Cells {
  const value = asInt ?? asDouble;
  if (value === undefined) throw new Misfit("it has no value");
  return numberCells(value);
}

function histogramCells(point: PointOf<"histogramPoint">): Cells {
  const { count = 0n, sum, min, max, bucketCounts = [], explicitBounds = [] } = point;
  if (bucketCounts.length !== explicitBounds.length + 1 && bucketCounts.length + explicitBounds.length > 0)
    throw new Misfit("its histogram must have one more bucket than bounds");
  const buckets = bucketsText(bucketCounts.map((inside, index) => boundedBucket(explicitBounds, index, inside)));
  return { count, sum, min, max, buckets };
}

function exponentialCells(point: PointOf<"exponentialPoint">): Cells {
  const { count = 0n, sum, min, max, scale = 0, zeroThreshold = 0 } = point;
  // Here a bucket is numbered by its lower bound.
  const side = (sign: 1 | -1, { offset = 0, bucketCounts = [] }: typeof point.positive = {}): Bucket[] =>
    bucketCounts.flatMap((inside, at) => (inside ? [exponentialBucket(scale, offset + at + 1, sign, inside)] : []));
  const zero = zeroBucket(zeroThreshold, point.zeroCount);
  const buckets = bucketsText([...side(-1, point.negative).reverse(), ...zero, ...side(1, point.positive)]);
  return { count, sum, min, max, buckets };
}

function summaryCells({ count = 0n, sum = 0, quantileValues = [] }: PointOf<"summaryPoint">): Cells {
  return { count, sum, quantiles: jsonOf(quantileValues.map(({ quantile = 0, value = 0 }) => ({ quantile, value }))) };
}

const arrival = ({ write }: Points): bigint => BigInt(write.now) * 1_000_000n;

/** Returns whether every point had a time of its own. */
export function addMetrics(request: ValueOf<typeof otlp.metricsRequest>, points: Points, table: string): boolean {
  let isTimed = true;
  for (const { resource, scopeMetrics = [] } of request.resourceMetrics ?? []) {
    const ofResource = cellsOf(resource?.attributes);
    for (const { scope, metrics = [] } of scopeMetrics) {
      const shared: Shared = [
        ["scope", cellsOf(scope?.attributes)],
        ["resource", ofResource],
      ];
      for (const { name, unit, gauge, sum, histogram, exponentialHistogram, summary } of metrics) {
        function add<P extends Common>(type: string, data: Data<P> | undefined, measured: (point: P) => Cells): void {
          for (const point of data?.dataPoints ?? []) {
            const { timeUnixNano, startTimeUnixNano, flags = 0, exemplars } = point;
            isTimed &&= Boolean(timeUnixNano);
            points.add(table, () => {
              if (!name) throw new Misfit("its metric has no name");
              const cells = {
                ...{ metric: name, ...unset, ...(flags & noRecordedValue ? { stale: true } : measured(point)) },
                ...{ metric_type: type, metric_unit: unit || undefined },
                temporality: [undefined, "delta", "cumulative"][data?.aggregationTemporality ?? 0],
                start_time: startTimeUnixNano ? { nanos: startTimeUnixNano } : undefined,
                ...{ exemplars: exemplars && exemplarsText(exemplars), ...scopeCells(scope) },
              };
              const labels = labelsOf(point.attributes, shared, points);
              return { time: timeUnixNano || arrival(points), cells, labels };
            });
          }
        }
        add("gauge", gauge, valueCells);
        add(sum?.isMonotonic ? "counter" : "sum", sum, valueCells);
        add("histogram", histogram, histogramCells);
        add("exponential_histogram", exponentialHistogram, exponentialCells);
        add("summary", summary, summaryCells);
      }
    }
  }
  return isTimed;
}

export function addLogs(request: ValueOf<typeof otlp.logsRequest>, points: Points, table: string): void {
  for (const { resource, scopeLogs = [] } of request.resourceLogs ?? []) {
    const ofResource = cellsOf(resource?.attributes);
    for (const { scope, logRecords = [] } of scopeLogs) {
      const shared: Shared = [
        ["scope", cellsOf(scope?.attributes)],
        ["resource", ofResource],
      ];
      for (const record of logRecords) {
        const { timeUnixNano, observedTimeUnixNano: observed, severityNumber: level } = record;
        points.add(table, () => {
          const body = plainOf(record.body) ?? undefined;
          const cells = {
            severity: record.severityText || (level ? severities[level] : undefined),
            severity_number: level ? BigInt(level) : undefined,
            body: body === undefined || typeof body === "string" ? body : jsonOf(body),
            ...{ event: record.eventName || undefined, observed_time: observed ? { nanos: observed } : undefined },
            ...{ trace_id: record.traceId || undefined, span_id: record.spanId || undefined, ...scopeCells(scope) },
          };
          const labels = labelsOf(record.attributes, shared, points);
          return { time: timeUnixNano || observed || arrival(points), cells, labels };
        });
      }
    }
  }
}
