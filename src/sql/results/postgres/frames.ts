// The framing of PostgreSQL's protocol, which the daemon and its child processes share.

function sized(bytes: number, write: (buffer: Buffer) => void): Buffer {
  const buffer = Buffer.allocUnsafe(bytes);
  write(buffer);
  return buffer;
}

export const int16 = (value: number): Buffer => sized(2, (buffer) => buffer.writeUInt16BE(value & 0xffff));
export const int32 = (value: number): Buffer => sized(4, (buffer) => buffer.writeInt32BE(value | 0));
export const int64 = (value: bigint): Buffer => sized(8, (buffer) => buffer.writeBigInt64BE(value));
export const float32 = (value: number): Buffer => sized(4, (buffer) => buffer.writeFloatBE(value));
export const float64 = (value: number): Buffer => sized(8, (buffer) => buffer.writeDoubleBE(value));

/** A NUL ends a text, so one inside it would put the rest where the client expects another field. */
export const cString = (text: string): Buffer => Buffer.from(`${text.replaceAll("\0", "\ufffd")}\0`);

/** A value after its length. */
export const field = (value: Uint8Array | null): Buffer =>
  value === null ? int32(-1) : Buffer.concat([int32(value.length), value]);

export const counted = (items: Uint8Array[]): Buffer => Buffer.concat([int16(items.length), ...items]);

export function frame(type: string, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

/** Where the message that starts at `at` ends. */
export const frameEnd = (bytes: Buffer, at = 0): number => at + 1 + bytes.readInt32BE(at + 1);

/** One flag stands for every column, and none for text. */
export const isBinaryAt = (binary: boolean[], at: number): boolean => binary[binary.length === 1 ? 0 : at] ?? false;

export interface ResultColumn {
  name: string;
  oid: number;
  size: number;
  modifier: number;
}

export function rowDescription(columns: ResultColumn[], binary: boolean[]): Buffer {
  const fields = columns.map(({ name, oid, size, modifier }, at) => {
    const type = [int32(oid), int16(size), int32(modifier), int16(Number(isBinaryAt(binary, at)))];
    return Buffer.concat([cString(name), int32(0), int16(0), ...type]);
  });
  return frame("T", counted(fields));
}

export const parameterDescription = (oids: number[]): Buffer => frame("t", counted(oids.map(int32)));
