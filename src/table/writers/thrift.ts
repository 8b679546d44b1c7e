// Thrift's compact protocol, as far as Parquet's footers and page headers use it.

/** Fields by their number. A `number` is an i32 and a `bigint` an i64. */
export interface Struct {
  [field: number]: Thrift | undefined;
}
export type Thrift = boolean | number | bigint | string | Uint8Array | Thrift[] | Struct;

const [yes, no, byte, i16, i32, i64, double, binary, list, struct] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12];
const maxDepth = 12;

export function varint(value: number | bigint): number[] {
  const bytes: number[] = [];
  let rest = BigInt(value);
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return [...bytes, Number(rest)];
}

export const signedVarint = (value: number | bigint): number[] =>
  varint((BigInt(value) << 1n) ^ (BigInt(value) >> 63n));

function kindOf(value: Thrift): number {
  if (typeof value === "boolean") return value ? yes : no;
  if (typeof value === "number") return i32;
  if (typeof value === "bigint") return i64;
  if (typeof value === "string" || value instanceof Uint8Array) return binary;
  return Array.isArray(value) ? list : struct;
}

function write(out: number[], value: Thrift): void {
  if (typeof value === "boolean") return;
  if (typeof value === "number" || typeof value === "bigint") out.push(...signedVarint(value));
  else if (typeof value === "string") write(out, Buffer.from(value));
  else if (value instanceof Uint8Array) {
    out.push(...varint(value.length));
    for (const one of value) out.push(one);
  } else if (Array.isArray(value)) {
    out.push(
      (Math.min(value.length, 15) << 4) | kindOf(value[0] ?? {}),
      ...(value.length < 15 ? [] : varint(value.length)),
    );
    for (const item of value) write(out, item);
  } else {
    let last = 0;
    for (const [field, item] of Object.entries(value)) {
      if (item === undefined) continue;
      out.push(((Number(field) - last) << 4) | kindOf(item));
      write(out, item);
      last = Number(field);
    }
    out.push(0);
  }
}

/** A field's number must be at most 15 above the one before. */
export function encodeStruct(value: Struct): Uint8Array {
  const out: number[] = [];
  write(out, value);
  return Uint8Array.from(out);
}

/** Reads bytes in order, and throws a `RangeError` where they end or make no sense. */
export class Cursor {
  /** Of the field, or the items of the list, that was begun last. */
  #kind = 0;

  constructor(
    private readonly bytes: Uint8Array,
    public at = 0,
  ) {}

  take(length: number): Uint8Array {
    if (!(length >= 0 && this.at + length <= this.bytes.length)) throw new RangeError("The data is cut short.");
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  byte(): number {
    const value = this.bytes[this.at++];
    if (value === undefined) throw new RangeError("The data is cut short.");
    return value;
  }

  varint(): bigint {
    for (let [value, shift] = [0n, 0n]; shift < 70n; shift += 7n) {
      const next = this.byte();
      value |= BigInt(next & 127) << shift;
      if (next < 128) return value;
    }
    throw new RangeError("A number is too long.");
  }

  signedVarint(): bigint {
    const value = this.varint();
    return (value >> 1n) ^ -(value & 1n);
  }

  /** A varint, which past 2^53 is rounded. */
  number(): number {
    for (let value = 0, scale = 1; scale < 2 ** 70; scale *= 128) {
      const next = this.byte();
      value += (next & 127) * scale;
      if (next < 128) return value;
    }
    throw new RangeError("A number is too long.");
  }

  signedNumber(): number {
    const start = this.at;
    const value = this.number();
    return (this.bytes[start] as number) & 1 ? -(value + 1) / 2 : value / 2;
  }

  /** The number of a struct's field that comes after `last`, or 0 at its end. The field's value is next. */
  field(last: number): number {
    const head = this.byte();
    this.#kind = head & 15;
    return head === 0 ? 0 : head >> 4 ? last + (head >> 4) : this.signedNumber();
  }

  /** The field's value, which must be an integer and not negative. */
  count(): number {
    const value = this.#kind >= i16 && this.#kind <= i64 ? this.signedNumber() : -1;
    if (value < 0) throw new RangeError("A count is not one.");
    return value;
  }

  binary(): Uint8Array {
    if (this.#kind !== binary) throw new RangeError("A text is not one.");
    return this.take(this.number());
  }

  /** How many items the field's list has. They are next. */
  items(): number {
    if (this.#kind !== list) throw new RangeError("A list is not one.");
    const head = this.byte();
    this.#kind = head & 15;
    return head >> 4 === 15 ? this.number() : head >> 4;
  }

  /** Passes over the field's value. */
  skip(depth = 0): void {
    if (this.#kind > no) this.#skip(this.#kind, depth);
  }

  /** All its integers come back as `number`, and its strings as bytes. */
  struct(depth = 0): Struct {
    const fields: Struct = {};
    for (let field = this.field(0); field !== 0; field = this.field(field)) {
      fields[field] = this.#kind <= no ? this.#kind === yes : this.#value(this.#kind, depth + 1);
    }
    return fields;
  }

  #value(kind: number, depth: number): Thrift {
    if (depth > maxDepth) throw new RangeError("It is nested too deeply.");
    if (kind <= byte) return this.byte();
    if (kind <= i64) return this.signedNumber();
    if (kind <= binary) return this.take(kind === double ? 8 : this.number());
    if (kind === struct) return this.struct(depth);
    const [length, itemKind, items] = [this.#itemsOf(kind), this.#kind, [] as Thrift[]];
    while (items.length < length) items.push(this.#value(itemKind, depth + 1));
    return items;
  }

  #skip(kind: number, depth: number): void {
    if (depth > maxDepth) throw new RangeError("It is nested too deeply.");
    if (kind <= byte) this.byte();
    else if (kind <= i64) this.number();
    else if (kind <= binary) {
      const length = kind === double ? 8 : this.number();
      this.at += length;
      if (this.at > this.bytes.length) throw new RangeError("The data is cut short.");
    } else if (kind === struct) {
      for (let field = this.field(0); field !== 0; field = this.field(field)) this.skip(depth + 1);
    } else {
      const length = this.#itemsOf(kind);
      for (let at = 0, itemKind = this.#kind; at < length; at++) this.#skip(itemKind, depth + 1);
    }
  }

  #itemsOf(kind: number): number {
    if (kind !== list) throw new RangeError("It holds a type that Parquet does not use.");
    this.#kind = kind;
    return this.items();
  }
}
