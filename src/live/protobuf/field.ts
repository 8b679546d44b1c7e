const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];

/** One field on the wire. It needs no library, so a refusal can be written on a node that has none. */
export const fieldOf = (number: number, value: number | Buffer): Buffer =>
  typeof value === "number"
    ? Buffer.of(...varint(number * 8), ...varint(value))
    : Buffer.concat([Buffer.of(...varint(number * 8 + 2), ...varint(value.length)), value]);
