// OPC UA's values, as a reading's.
import { stringify } from "lossless-json";
import { DataType, type DataValue, type Variant, VariantArrayType } from "node-opcua-client";
import { fromFloat32 } from "../../../../listening/numbers.js";
import type { Reading } from "../../../../listening/source.js";

type Value = Reading[string];

const wide = ([high, low]: [number, number]): bigint => (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
const same = (value: Value): Value => value;

/** The library gives a date's digits beyond the millisecond as picoseconds. 1601 is how a server says "no time". */
function timeOf(date: (Date & { picoseconds?: number }) | null, picoseconds = date?.picoseconds ?? 0): string | null {
  if (!date || !(date.getUTCFullYear() > 1601 && date.getUTCFullYear() < 9999)) return null;
  const micros = Math.min(999, Math.floor(picoseconds / 1e6));
  return date.toISOString().replace("Z", `${String(micros).padStart(3, "0")}Z`);
}

const readers: Partial<Record<keyof typeof DataType, (value: never) => Value>> = {
  ...{ Null: () => null, Boolean: same, Double: same, String: same, XmlElement: same, Float: fromFloat32 },
  ...{ SByte: BigInt, Byte: BigInt, Int16: BigInt, UInt16: BigInt, Int32: BigInt, UInt32: BigInt, UInt64: wide },
  ...{ Guid: String, NodeId: String, ExpandedNodeId: String, QualifiedName: String },
  Int64: (halves) => BigInt.asIntN(64, wide(halves)),
  DateTime: (date: Date) => timeOf(date),
  ByteString: (bytes: Buffer) => bytes.toString("hex"),
  LocalizedText: ({ text }: { text: string | null }) => text,
  StatusCode: ({ name }: { name: string }) => name,
};

export const typeName = ({ dataType, arrayType }: Variant): string =>
  `${DataType[dataType]}${arrayType === VariantArrayType.Scalar ? "" : "[]"}`;

function nested(items: unknown[], [size = 0, ...inner]: number[]): unknown[] {
  if (inner.length === 0 || items.length === 0) return items;
  const step = items.length / size;
  return Array.from({ length: size }, (_, at) => nested(items.slice(at * step, (at + 1) * step), inner));
}

/** An array is JSON text. Unset for a structure. */
export function valueIn({
  value: { dataType, arrayType, dimensions, value },
  statusCode,
}: DataValue): Value | undefined {
  // The standard says that a bad value means nothing, and servers do send the last good one.
  if (statusCode.isBad() || value === null || value === undefined) return null;
  const read = readers[DataType[dataType] as keyof typeof DataType];
  if (!read) return undefined;
  if (arrayType === VariantArrayType.Scalar) return read(value as never);
  const items = Array.from(value as never[], (one) => (one === null ? null : read(one)));
  const spelt = items.map((one) => (typeof one === "number" && !Number.isFinite(one) ? String(one) : one));
  return stringify(nested(spelt, dimensions ?? [])) ?? null;
}

/** The library puts flags such as `#Overflow` after the name. */
export const qualityOf = ({ statusCode }: DataValue): string => statusCode.name.replace(/#.*/, "");

export const sourceTimeOf = (given: DataValue): string | null =>
  timeOf(given.sourceTimestamp, given.sourcePicoseconds) ?? timeOf(given.serverTimestamp, given.serverPicoseconds);
