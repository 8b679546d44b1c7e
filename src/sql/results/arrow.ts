import {
  type DuckDBDataChunk,
  type DuckDBIntervalValue,
  type DuckDBListValue,
  type DuckDBMapValue,
  type DuckDBResult,
  type DuckDBStructValue,
  type DuckDBType,
  type DuckDBValue,
  DuckDBTypeId as Id,
} from "@duckdb/node-api";
import * as arrow from "apache-arrow";
import { badSql } from "../faults.js";
import type { Encoded } from "./formats.js";
import { textWriter, timestamps } from "./values.js";
import { Vector } from "./vectors.js";

type Values = readonly DuckDBValue[];

/** An Arrow type, and how to lay out DuckDB's values as it. */
interface Encoder {
  type: arrow.DataType;
  buffers(values: Values): object;
  /** For a type whose memory Arrow can take nearly as it is. */
  direct?(vector: Vector): object;
}

const fieldOf = (value: DuckDBValue, name: string): never => Reflect.get(value as object, name) as never;

function bits(values: Values, isSet: (value: DuckDBValue) => boolean): Uint8Array {
  const bitmap = new Uint8Array((values.length + 7) >> 3);
  for (let at = 0; at < values.length; at++) {
    if (isSet(values[at] ?? null)) bitmap[at >> 3] = (bitmap[at >> 3] ?? 0) | (1 << (at & 7));
  }
  return bitmap;
}

function dataOf({ type, buffers }: Encoder, values: Values): arrow.Data {
  const nullBitmap = bits(values, (value) => value !== null);
  return arrow.makeData({ type, length: values.length, nullBitmap, nullCount: -1, ...buffers(values) } as never);
}

/** `put` stores one value, which takes `stride` slots of the type's array. */
function fixed(
  type: arrow.DataType,
  put: (data: never[], value: DuckDBValue, at: number) => void,
  stride = 1,
): Encoder {
  return {
    type,
    buffers(values) {
      const data = new type.ArrayType(values.length * stride);
      for (let at = 0; at < values.length; at++) if (values[at] !== null) put(data, values[at] ?? null, at);
      return { data };
    },
  };
}

const scalar = (type: arrow.DataType, field?: string): Encoder => ({
  ...fixed(type, (data, value, at) => {
    data[at] = field ? fieldOf(value, field) : (value as never);
  }),
  direct: (vector) => ({ data: new type.ArrayType(vector.fixed(type.ArrayType.BYTES_PER_ELEMENT)) }),
});

/** Sixteen bytes a value, which `write` fills. */
const wide = (type: arrow.DataType, write: (view: DataView, value: DuckDBValue) => void): Encoder =>
  fixed(type, (data, value, at) => write(new DataView(fieldOf(data as never, "buffer"), at * 16, 16), value), 4);

const decimal = (width: number, scale: number): Encoder =>
  wide(new arrow.Decimal(scale, width, 128), (view, value) => {
    const digits: bigint = typeof value === "bigint" ? value : fieldOf(value, "value");
    view.setBigUint64(0, digits, true);
    view.setBigInt64(8, digits >> 64n, true);
  });

const interval = (): Encoder =>
  wide(new arrow.IntervalMonthDayNano(), (view, value) => {
    view.setInt32(0, fieldOf(value, "months"), true);
    view.setInt32(4, fieldOf(value, "days"), true);
    view.setBigInt64(8, (fieldOf(value, "micros") as bigint) * 1000n, true);
  });

export const hasMonths = "An interval with months or years cannot be a duration, since their length varies";

const duration = (): Encoder =>
  fixed(new arrow.DurationMicrosecond(), (data, value, at) => {
    const { months, days, micros } = value as DuckDBIntervalValue;
    const total = BigInt(days) * 86_400_000_000n + micros;
    if (months !== 0 || BigInt.asIntN(64, total) !== total) {
      const problem = months !== 0 ? hasMonths : "An interval is too long to be a duration";
      throw badSql(`${problem}.`);
    }
    data[at] = total as never;
  });

function offsetsOf(parts: { length: number }[]): Int32Array {
  const offsets = new Int32Array(parts.length + 1);
  for (const [at, { length }] of parts.entries()) offsets[at + 1] = (offsets[at] ?? 0) + length;
  return offsets;
}

function bytes(type: arrow.DataType, bytesOf: (value: DuckDBValue) => Uint8Array): Encoder {
  return {
    type,
    buffers(values) {
      const parts = values.map((value) => (value === null ? new Uint8Array() : bytesOf(value)));
      return { valueOffsets: offsetsOf(parts), data: Buffer.concat(parts) };
    },
  };
}

function packed(vector: Vector): object {
  const { data, offsets } = vector.packed();
  return { data, valueOffsets: offsets };
}

function list(type: arrow.DataType, item: Encoder, itemsOf: (value: DuckDBValue) => Values): Encoder {
  return {
    type,
    buffers(values) {
      const parts = values.map((value) => (value === null ? [] : itemsOf(value)));
      return { valueOffsets: offsetsOf(parts), child: dataOf(item, parts.flat()) };
    },
  };
}

function struct(fields: arrow.Field[], members: Encoder[], get: (value: DuckDBValue, at: number) => unknown): Encoder {
  const column = (values: Values, at: number): Values =>
    values.map((value) => (value === null ? null : (get(value, at) as DuckDBValue)));
  return {
    type: new arrow.Struct(fields),
    buffers: (values) => ({ children: members.map((member, at) => dataOf(member, column(values, at))) }),
  };
}

const simple: Partial<Record<Id, () => Encoder>> = {
  [Id.BOOLEAN]: () => ({ type: new arrow.Bool(), buffers: (values) => ({ data: bits(values, Boolean) }) }),
  [Id.TINYINT]: () => scalar(new arrow.Int8()),
  [Id.SMALLINT]: () => scalar(new arrow.Int16()),
  [Id.INTEGER]: () => scalar(new arrow.Int32()),
  [Id.BIGINT]: () => scalar(new arrow.Int64()),
  [Id.UTINYINT]: () => scalar(new arrow.Uint8()),
  [Id.USMALLINT]: () => scalar(new arrow.Uint16()),
  [Id.UINTEGER]: () => scalar(new arrow.Uint32()),
  [Id.UBIGINT]: () => scalar(new arrow.Uint64()),
  [Id.HUGEINT]: () => decimal(38, 0),
  [Id.FLOAT]: () => scalar(new arrow.Float32()),
  [Id.DOUBLE]: () => scalar(new arrow.Float64()),
  [Id.DATE]: () => scalar(new arrow.DateDay(), "days"),
  [Id.TIME]: () => scalar(new arrow.TimeMicrosecond(), "micros"),
  [Id.TIME_NS]: () => scalar(new arrow.TimeNanosecond(), "nanos"),
  [Id.INTERVAL]: interval,
  [Id.BLOB]: () => ({ ...bytes(new arrow.Binary(), (value) => fieldOf(value, "bytes")), direct: packed }),
  [Id.VARCHAR]: () => ({ ...bytes(new arrow.Utf8(), (value) => Buffer.from(value as string)), direct: packed }),
};

const fieldsOf = (names: readonly string[], encoders: Encoder[]): arrow.Field[] =>
  encoders.map(({ type }, at) => new arrow.Field(names[at] || String(at), type, true));

/** A type that Arrow lacks becomes its text. */
function encoderOf(type: DuckDBType, durations = false): Encoder {
  if (durations && type.typeId === Id.INTERVAL) return duration();
  const inner = (member: DuckDBType): Encoder => encoderOf(member, durations);
  const timestamp = timestamps[type.typeId];
  if (timestamp) {
    const zone = type.typeId === Id.TIMESTAMP_TZ || type.typeId === Id.TIMESTAMP_TZ_NS ? "UTC" : null;
    return scalar(new arrow.Timestamp(timestamp[1] / 3, zone), timestamp[0]);
  }
  switch (type.typeId) {
    case Id.DECIMAL:
      return decimal(type.width, type.scale);
    case Id.LIST:
    case Id.ARRAY: {
      const item = inner(type.valueType);
      return list(new arrow.List(new arrow.Field("item", item.type, true)), item, (v) => (v as DuckDBListValue).items);
    }
    case Id.STRUCT: {
      const members = type.entryTypes.map(inner);
      return struct(fieldsOf(type.entryNames, members), members, (value, at) =>
        "items" in (value as object)
          ? (value as DuckDBListValue).items[at]
          : (value as DuckDBStructValue).entries[type.entryNames[at] ?? ""],
      );
    }
    case Id.MAP: {
      const [key, item] = [inner(type.keyType), inner(type.valueType)];
      const fields = [new arrow.Field("key", key.type, false), new arrow.Field("value", item.type, true)];
      const entry = struct(fields, [key, item], (pair, at) => fieldOf(pair, at === 0 ? "key" : "value"));
      const map = new arrow.Map_(new arrow.Field("entries", entry.type, false) as never);
      return list(map, entry, (value) => (value as DuckDBMapValue).entries as never);
    }
    default: {
      const text = textWriter(type);
      return simple[type.typeId]?.() ?? bytes(new arrow.Utf8(), (value) => Buffer.from(text(value)));
    }
  }
}

function columnOf(encoder: Encoder, chunk: DuckDBDataChunk, column: number): arrow.Data {
  if (!encoder.direct) return dataOf(encoder, chunk.getColumnValues(column));
  const vector = new Vector(chunk, column);
  const { length, validity: nullBitmap } = vector;
  return arrow.makeData({
    type: encoder.type,
    length,
    nullBitmap,
    nullCount: nullBitmap ? -1 : 0,
    ...encoder.direct(vector),
  } as never);
}

export const isText = (type: DuckDBType): boolean => arrow.DataType.isUtf8(encoderOf(type).type);

const endBytes = 8;

/** The message that begins an IPC stream of these columns, with intervals as durations. */
export function durationSchema(names: string[], types: DuckDBType[]): Uint8Array {
  const schema = new arrow.Schema(
    fieldsOf(
      names,
      types.map((type) => encoderOf(type, true)),
    ),
  );
  return new arrow.RecordBatchStreamWriter()
    .reset(undefined, schema)
    .finish()
    .toUint8Array(true)
    .subarray(0, -endBytes);
}

/** DuckDB's Node API has no Arrow output, so each of its chunks is laid out again as a record batch. */
export async function* arrowBytes(result: DuckDBResult, durations?: boolean): Encoded {
  const encoders = result.columnTypes().map((type) => encoderOf(type, durations));
  const schema = new arrow.Schema(fieldsOf(result.deduplicatedColumnNames(), encoders));
  const type = new arrow.Struct(schema.fields);
  // The library's writer never waits for its reader, so each batch is cut out of a stream of its own.
  const streamOf = (batch?: arrow.RecordBatch): Uint8Array => {
    const writer = new arrow.RecordBatchStreamWriter().reset(undefined, schema);
    if (batch) writer.write(batch);
    return writer.finish().toUint8Array(true);
  };
  const empty = streamOf();
  yield { bytes: empty.subarray(0, -endBytes), rows: 0 };
  for await (const chunk of result) {
    const children = encoders.map((encoder, at) => columnOf(encoder, chunk, at));
    const batch = new arrow.RecordBatch(schema, arrow.makeData({ type, length: chunk.rowCount, children }));
    yield { bytes: streamOf(batch).subarray(empty.length - endBytes, -endBytes), rows: batch.numRows };
  }
  yield { bytes: empty.subarray(-endBytes), rows: 0 };
}
