// Requests made with protobufjs's own writer, for what no sender can be brought to send.
import protobuf from "protobufjs/minimal.js";
import snappy from "snappyjs";

export type Field = [number: number, value: string | number | bigint | Buffer | Field[]];

/** A number is written as a double, a bigint as a varint, and a list as a message. */
export function encode(fields: Field[]): Buffer {
  const writer = protobuf.Writer.create();
  for (const [number, value] of fields) {
    if (typeof value === "number") writer.uint32(number * 8 + 1).double(value);
    else if (typeof value === "bigint") writer.uint32(number * 8).int64(String(value));
    else writer.uint32(number * 8 + 2).bytes(Array.isArray(value) ? encode(value) : Buffer.from(value));
  }
  return Buffer.from(writer.finish());
}

export const pair = (number: number, first: Field[1], second: Field[1]): Field => [
  number,
  [
    [1, first],
    [2, second],
  ],
];

export const series = (labels: Record<string, string>, ...rest: Field[]): Field => [
  1,
  [...Object.entries(labels).map(([name, value]) => pair(1, name, value)), ...rest],
];

export const remoteWrite = (...fields: Field[]): Buffer => snappy.compress(encode(fields));

export const otlpMetrics = (...metrics: object[]): string =>
  JSON.stringify({
    resourceMetrics: [
      { resource: { attributes: [{ key: "host", value: { stringValue: "a" } }] }, scopeMetrics: [{ metrics }] },
    ],
  });
