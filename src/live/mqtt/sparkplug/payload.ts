// Sparkplug B's payload, and the values of its metrics.

import { Misfit } from "../../../table/types.js";
import { shortestSingle } from "../../../table/value-types.js";
import {
  bool,
  bytes,
  double,
  float,
  type Kind,
  message,
  string,
  uint32,
  uint64,
  type ValueOf,
} from "../../protobuf/decode.js";
import { fieldOf } from "../../protobuf/field.js";
import { type Cell, jsonOf } from "../../telemetry/points.js";

/** The six kinds of plain value come in this order wherever they appear. */
const scalars = (first: number) =>
  ({
    intValue: [first, uint32],
    longValue: [first + 1, uint64],
    floatValue: [first + 2, float],
    doubleValue: [first + 3, double],
    booleanValue: [first + 4, bool],
    stringValue: [first + 5, string],
  }) satisfies Record<string, [number, Kind<unknown>]>;

const element = message(() => scalars(1));
const dataset = message(() => ({
  columns: [2, [string]],
  types: [3, [uint32]],
  rows: [4, [message(() => ({ elements: [1, [element]] }))]],
}));
const properties = message(() => ({ keys: [1, [string]], values: [2, [message(() => scalars(3))]] }));

type Scalar = ValueOf<typeof element>;
export interface Metric extends Scalar {
  name?: string;
  alias?: bigint;
  timestamp?: bigint;
  datatype?: number;
  isHistorical?: boolean;
  isNull?: boolean;
  properties?: ValueOf<typeof properties>;
  bytesValue?: Buffer;
  datasetValue?: ValueOf<typeof dataset>;
  templateValue?: { metrics?: Metric[]; isDefinition?: boolean };
}

const metric: Kind<Metric> = message(() => ({
  name: [1, string],
  alias: [2, uint64],
  timestamp: [3, uint64],
  datatype: [4, uint32],
  isHistorical: [5, bool],
  isNull: [7, bool],
  properties: [9, properties],
  ...scalars(10),
  bytesValue: [16, bytes],
  datasetValue: [17, dataset],
  templateValue: [18, message(() => ({ metrics: [2, [metric]], isDefinition: [5, bool] }))],
}));
export const payload = message(() => ({ timestamp: [1, uint64], metrics: [2, [metric]], seq: [3, uint64] }));
export type Payload = ValueOf<typeof payload>;

/** Types 1 to 4 are signed and of 8 to 64 bits, and 5 to 8 unsigned. The arrays of types 1 to 10 start at 22. */
const types = {
  int64: 4,
  uint64: 8,
  float: 9,
  double: 10,
  dateTime: 13,
  firstArray: 22,
  booleans: 32,
  strings: 33,
  dateTimes: 34,
};
const bytesIn = (type: number): number => (type === types.float ? 4 : type >= types.double ? 8 : 2 ** ((type - 1) % 4));

function wholeOf(bits: bigint, type: number | undefined): Cell {
  if (!type) throw new Misfit("no birth has given the type of its integer");
  if (type !== types.dateTime) return type <= types.int64 ? BigInt.asIntN(8 * bytesIn(type), bits) : bits;
  return new Date(Number(BigInt.asIntN(64, bits))).toJSON() ?? bits;
}

function scalarOf(given: Scalar, type: number | undefined): Cell | undefined {
  const bits = given.longValue ?? given.intValue;
  if (bits !== undefined) return wholeOf(BigInt(bits), type);
  if (given.floatValue !== undefined) return shortestSingle(given.floatValue);
  return given.doubleValue ?? given.booleanValue ?? given.stringValue;
}

function arrayOf(packed: Buffer, arrayType: number): Cell[] {
  if (arrayType === types.strings) return packed.length > 0 ? packed.toString().replace(/\0$/, "").split("\0") : [];
  const misfit = (): Misfit => new Misfit("its array is cut short");
  if (arrayType === types.booleans) {
    const length = packed.length < 4 ? Infinity : packed.readUInt32LE();
    if (length > (packed.length - 4) * 8) throw misfit();
    return Array.from({ length }, (_, at) => ((packed[4 + (at >> 3)] ?? 0) & (128 >> (at & 7))) !== 0);
  }
  const type = arrayType === types.dateTimes ? types.dateTime : arrayType - types.firstArray + 1;
  const width = bytesIn(type);
  if (packed.length % width !== 0) throw misfit();
  return Array.from({ length: packed.length / width }, (_, index) => {
    const at = index * width;
    if (type === types.float) return shortestSingle(packed.readFloatLE(at));
    if (type === types.double) return packed.readDoubleLE(at);
    return wholeOf(width === 8 ? packed.readBigUInt64LE(at) : BigInt(packed.readUIntLE(at, width)), type);
  });
}

/** Arrays and data sets are JSON text. */
export function valueIn(given: Metric, type: number | undefined): Cell | undefined {
  const { isNull, bytesValue, datasetValue } = given;
  if (isNull) return undefined;
  if (datasetValue) {
    const { columns = [], types: columnTypes = [], rows = [] } = datasetValue;
    const cells = rows.map(({ elements = [] }) => elements.map((one, at) => scalarOf(one, columnTypes[at]) ?? null));
    return jsonOf({ columns, rows: cells });
  }
  const isArray = type !== undefined && type >= types.firstArray && type <= types.dateTimes;
  return bytesValue && isArray ? jsonOf(arrayOf(bytesValue, type)) : (bytesValue ?? scalarOf(given, type));
}

export function qualityOf({ properties: { keys = [], values = [] } = {} }: Metric): bigint | undefined {
  const code = values[keys.indexOf("Quality")]?.intValue;
  return code === undefined ? undefined : BigInt(code | 0);
}

/** An NCMD whose one metric is the boolean `Node Control/Rebirth`, set to true. */
export function rebirthRequest(now: number): Buffer {
  const request = [fieldOf(1, Buffer.from("Node Control/Rebirth")), fieldOf(3, now), fieldOf(4, 11), fieldOf(14, 1)];
  return Buffer.concat([fieldOf(1, now), fieldOf(2, Buffer.concat(request))]);
}
