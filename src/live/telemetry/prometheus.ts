// Prometheus's remote write, in versions 1 and 2.
import { Misfit } from "../../table/types.js";
import type { Decode, ValueOf } from "../protobuf/decode.js";
import { double, fixed64, int64, message, sint32, sint64, string, uint32, uint64 } from "../protobuf/decode.js";
import { type Bucket, boundedBucket, bucketsText, exponentialBucket, zeroBucket } from "./buckets.js";
import { jsonOf, type Point, type Points } from "./points.js";

// Values are read as bits, since only those tell the mark of a series that has ended from any other NaN.
const sample = message(() => ({ bits: [1, fixed64], timestamp: [2, int64] }));
const label = message(() => ({ name: [1, string], value: [2, string] }));
const span = message(() => ({ offset: [1, sint32], length: [2, uint32] }));
const histogram = message(() => ({
  countInt: [1, uint64],
  countFloat: [2, double],
  sumBits: [3, fixed64],
  schema: [4, sint32],
  zeroThreshold: [5, double],
  zeroCountInt: [6, uint64],
  zeroCountFloat: [7, double],
  negativeSpans: [8, [span]],
  negativeDeltas: [9, [sint64]],
  negativeCounts: [10, [double]],
  positiveSpans: [11, [span]],
  positiveDeltas: [12, [sint64]],
  positiveCounts: [13, [double]],
  timestamp: [15, int64],
  customValues: [16, [double]],
}));
const exemplarV1 = message(() => ({ labels: [1, [label]], bits: [2, fixed64], timestamp: [3, int64] }));
const seriesV1 = message(() => ({
  labels: [1, [label]],
  samples: [2, [sample]],
  exemplars: [3, [exemplarV1]],
  histograms: [4, [histogram]],
}));
const requestV1 = message(() => ({ timeseries: [1, [seriesV1]] }));
const exemplarV2 = message(() => ({ refs: [1, [uint32]], bits: [2, fixed64], timestamp: [3, int64] }));
const seriesV2 = message(() => ({
  refs: [1, [uint32]],
  samples: [2, [sample]],
  histograms: [3, [histogram]],
  exemplars: [4, [exemplarV2]],
}));
const requestV2 = message(() => ({ symbols: [4, [string]], timeseries: [5, [seriesV2]] }));

type Labelled = { labels?: ValueOf<typeof label>[]; refs?: number[] };
type Histogram = ValueOf<typeof histogram>;
type Series = Labelled & Pick<ValueOf<typeof seriesV1>, "samples" | "histograms">;
export interface RemoteWrite {
  symbols?: string[];
  timeseries?: (Series & { exemplars?: (Labelled & ValueOf<typeof sample>)[] })[];
}
export type Written = Record<"samples" | "histograms" | "exemplars", number>;

export const decodeRemoteWrite = (decode: Decode, body: Buffer, version: 1 | 2): RemoteWrite =>
  decode<RemoteWrite>(version === 1 ? requestV1 : requestV2, body, `a remote write of version ${version}`);

const staleBits = 0x7ff0000000000002n;
const customSchema = -53;
const scratch = new DataView(new ArrayBuffer(8));
const unset = { value: undefined, stale: undefined, count: undefined, sum: undefined, buckets: undefined };

function doubleOf(bits = 0n): number {
  scratch.setBigUint64(0, bits);
  return scratch.getFloat64(0);
}

/** To Prometheus, an empty label is no label. */
function labelsOf({ labels = [], refs }: Labelled, symbols: string[]): Map<string, string> {
  const found = new Map<string, string>();
  for (let at = 0; at < (refs ? refs.length / 2 : labels.length); at++) {
    const [name, value] = refs
      ? [symbols[refs[at * 2] ?? -1], symbols[refs[at * 2 + 1] ?? -1]]
      : [labels[at]?.name ?? "", labels[at]?.value ?? ""];
    if (name === undefined || value === undefined) throw new Misfit("a label is not among the request's symbols");
    if (found.has(name)) throw new Misfit("its series has a label twice");
    if (value !== "") found.set(name, value);
  }
  return found;
}

function sideOf(given: Histogram, side: "positive" | "negative"): Bucket[] {
  const { schema = 0, customValues = [] } = given;
  let total = 0n;
  const counts = given[`${side}Counts`] ?? (given[`${side}Deltas`] ?? []).map((delta) => (total += delta));
  const spans = given[`${side}Spans`] ?? [];
  if (spans.reduce((sum, { length = 0 }) => sum + length, 0) !== counts.length)
    throw new Misfit("its histogram's spans do not match its buckets");
  const buckets: Bucket[] = [];
  let index = 0;
  for (const { offset = 0, length = 0 } of spans) {
    index += offset;
    for (const end = index + length; index < end; index++) {
      const count = counts[buckets.length] ?? 0;
      buckets.push(
        schema === customSchema
          ? boundedBucket(customValues, index, count)
          : exponentialBucket(schema, index, side === "positive" ? 1 : -1, count),
      );
    }
  }
  return buckets;
}

function histogramCells(given: Histogram): Point["cells"] {
  if (given.sumBits === staleBits) return { stale: true };
  const zero = zeroBucket(given.zeroThreshold ?? 0, given.zeroCountFloat ?? given.zeroCountInt);
  const buckets = bucketsText([...sideOf(given, "negative").reverse(), ...zero, ...sideOf(given, "positive")]);
  return { count: given.countFloat ?? given.countInt ?? 0n, sum: doubleOf(given.sumBits), buckets };
}

export function addRemoteWrite({ symbols = [], timeseries = [] }: RemoteWrite, points: Points, table: string): Written {
  const written = { samples: 0, histograms: 0, exemplars: 0 };
  for (const series of timeseries) {
    function add(kind: keyof Written, timestamp: bigint | undefined, cells: () => Point["cells"]): void {
      const isAdded = points.add(kind === "exemplars" ? `${table}_exemplars` : table, () => {
        points.write.spend(series.refs?.length ?? series.labels?.length ?? 0);
        const labels = labelsOf(series, symbols);
        const metric = labels.get("__name__");
        if (!labels.delete("__name__")) throw new Misfit("its series has no __name__");
        return { time: (timestamp ?? 0n) * 1_000_000n, cells: { metric, ...unset, ...cells() }, labels };
      });
      if (isAdded) written[kind]++;
    }
    for (const { bits, timestamp } of series.samples ?? [])
      add("samples", timestamp, () => (bits === staleBits ? { stale: true } : { value: doubleOf(bits) }));
    for (const one of series.histograms ?? []) add("histograms", one.timestamp, () => histogramCells(one));
    for (const one of series.exemplars ?? []) {
      add("exemplars", one.timestamp, () => {
        const labels = labelsOf(one, symbols);
        for (const [name, value] of labels) points.write.spend((name.length + value.length) >> 3);
        return { value: doubleOf(one.bits), exemplar: jsonOf(Object.fromEntries(labels)) };
      });
    }
  }
  return written;
}
