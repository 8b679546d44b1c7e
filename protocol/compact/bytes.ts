import { badPack } from "../pack.js";

/** A whole number below 2^53, seven bits to a byte, lowest first. */
export function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = value;
  for (; rest > 127; rest = Math.floor(rest / 128)) bytes.push(128 + (rest % 128));
  return Buffer.from([...bytes, rest]);
}

export const zigzag = (value: number): number => (value < 0 ? -2 * value - 1 : 2 * value);
export const unzigzag = (value: number): number => (value % 2 ? -(value + 1) / 2 : value / 2);

/** The parts together, after their length. */
export function sized(...parts: Uint8Array[]): Buffer {
  return Buffer.concat([varint(parts.reduce((sum, { length }) => sum + length, 0)), ...parts]);
}

/** Reads fields from bytes that are all in memory. */
export class Cursor {
  #at = 0;

  constructor(private readonly all: Buffer) {}

  get isAtEnd(): boolean {
    return this.#at === this.all.length;
  }

  bytes(length: number): Buffer {
    if (length > this.all.length - this.#at) throw badPack("a field is cut short");
    this.#at += length;
    return this.all.subarray(this.#at - length, this.#at);
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 56; scale *= 128) {
      const byte = this.bytes(1).readUInt8();
      value += (byte % 128) * scale;
      if (byte < 128 && Number.isSafeInteger(value)) return value;
    }
    throw badPack("a number is too large");
  }

  sized(): Buffer {
    return this.bytes(this.varint());
  }

  rest(): Buffer {
    return this.bytes(this.all.length - this.#at);
  }
}
