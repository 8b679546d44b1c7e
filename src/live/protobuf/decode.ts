// Protocol Buffers, from the wire or from their JSON form, into plain objects. The library's own messages would round
// the 64-bit numbers of JSON, and take any amount of memory for a body of empty fields, so only its reader is used.
import { isLosslessNumber } from "lossless-json";
import type { Reader } from "protobufjs/minimal.js";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { driver } from "../../platform/driver.js";
import { isObject, parseExact } from "../../table/formats/json-text.js";
import { overLimit, quote } from "../../table/rows/write.js";
import { Misfit } from "../../table/types.js";
import { spellStrayBytes } from "../api/stray-bytes.js";

const mostFields = 2_000_000;
const mostDepth = 64;
const wires = { varint: 0, fixed64: 1, sized: 2, fixed32: 5 };

interface Progress {
  fields: number;
  depth: number;
}

/** The type of a field. */
export interface Kind<T> {
  wire: number;
  read(reader: Reader, progress: Progress): T;
  ofJson(value: unknown, progress: Progress): T;
}

const tooMany = (): Fault => overLimit(`The message has over ${mostFields} fields.`);
const textOf = (value: unknown): string => (typeof value === "string" || isLosslessNumber(value) ? String(value) : "");

function expect<T>(value: unknown, isRight: boolean, what: string): T {
  if (isRight) return value as T;
  throw new Misfit(`${textOf(value) ? quote(textOf(value)) : "a value"} is not ${what}`);
}

function wholeOfJson(value: unknown, fit: (whole: bigint) => bigint): bigint {
  const text = textOf(value);
  const number = /^-?\d[\d.e+]*$/i.test(text) ? Number(text) : Number.NaN;
  const whole = /^-?\d{1,20}$/.test(text) ? BigInt(text) : Number.isSafeInteger(number) ? BigInt(number) : undefined;
  expect(value, whole !== undefined && fit(whole) === whole, "a whole number in the field's range");
  return whole as bigint;
}

function long(wire: number, method: "uint64" | "sint64" | "fixed64", isSigned: boolean): Kind<bigint> {
  const fit = (whole: bigint): bigint => (isSigned ? BigInt.asIntN(64, whole) : BigInt.asUintN(64, whole));
  return {
    wire,
    read(reader) {
      const { low, high } = reader[method]() as { low: number; high: number };
      return fit((BigInt(high) << 32n) | BigInt(low >>> 0));
    },
    ofJson: (value) => wholeOfJson(value, fit),
  };
}

const short = (method: "uint32" | "sint32"): Kind<number> => ({
  wire: wires.varint,
  read: (reader) => reader[method](),
  ofJson: (value) => Number(wholeOfJson(value, (whole) => BigInt.asIntN(33, whole))),
});

function real(wire: number, method: "double" | "float"): Kind<number> {
  const ofJson = (value: unknown): number =>
    typeof value === "number"
      ? value
      : Number(expect(value, /^(NaN|-?Infinity|-?\d+(\.\d+)?([eE][+-]?\d+)?)$/.test(textOf(value)), "a number"));
  return { wire, read: (reader) => reader[method](), ofJson };
}

export const uint32 = short("uint32");
export const sint32 = short("sint32");
export const uint64 = long(wires.varint, "uint64", false);
export const int64 = long(wires.varint, "uint64", true);
export const sint64 = long(wires.varint, "sint64", true);
export const fixed64 = long(wires.fixed64, "fixed64", false);
export const sfixed64 = long(wires.fixed64, "fixed64", true);
export const double = real(wires.fixed64, "double");
export const float = real(wires.fixed32, "float");

export const bool: Kind<boolean> = {
  wire: wires.varint,
  read: (reader) => reader.bool(),
  ofJson: (value) => expect(value, typeof value === "boolean", "true or false"),
};

export const bytes: Kind<Buffer> = {
  wire: wires.sized,
  read: (reader) => reader.bytes() as Buffer,
  ofJson: (value) => Buffer.from(expect<string>(value, /^[\w+/-]*=*$/.test(string.ofJson(value)), "base64"), "base64"),
};

/** One odd byte in a label must not cost the whole message, so it is spelled out. */
export const string = {
  wire: wires.sized,
  read: (reader: Reader): string => spellStrayBytes(reader.bytes() as Buffer).toString(),
  ofJson: (value: unknown): string => expect(value, typeof value === "string", "text"),
} satisfies Kind<string>;

/** Bytes that OTLP's JSON has in hexadecimal. */
export const hex: Kind<string> = {
  wire: wires.sized,
  read: (reader) => (reader.bytes() as Buffer).toString("hex"),
  ofJson: (value) => expect<string>(value, /^[\da-f]*$/i.test(string.ofJson(value)), "hexadecimal").toLowerCase(),
};

/** JSON may give a number's name, after a prefix. */
export const enumeration = (prefix: string, names: string[]): Kind<number> => ({
  ...uint32,
  ofJson(value, progress) {
    const named = names.findIndex((name) => value === prefix + name);
    return named >= 0 ? named : uint32.ofJson(value, progress);
  },
});

/** By JSON name: the field's number, and its kind, which is in a list where the field repeats. */
type Fields = Record<string, [number, Kind<unknown> | [Kind<unknown>]]>;
export type ValueOf<K> = K extends [Kind<infer T>] ? T[] : K extends Kind<infer T> ? T : never;

function within(reader: Reader, readOne: () => void): void {
  const [size, outer] = [reader.uint32(), reader.len];
  if (size > outer - reader.pos) throw new Misfit("a field is cut short");
  reader.len = reader.pos + size;
  while (reader.pos < reader.len) readOne();
  if (reader.pos > reader.len) throw new Misfit("a field is cut short");
  reader.len = outer;
}

export interface MessageKind<T> extends Kind<T> {
  readField(reader: Reader, into: object, progress: Progress): void;
}

/** A field that is not sent stays unset. `fields` is a function, so that a message can hold its own kind. */
export function message<F extends Fields>(fields: () => F): MessageKind<{ [Name in keyof F]?: ValueOf<F[Name][1]> }> {
  type Field = { name: string; kind: Kind<unknown>; repeats: boolean };
  let known: Map<number | string, Field> | undefined;
  function fieldOf(key: number | string): Field | undefined {
    known ??= new Map(
      Object.entries(fields()).flatMap(([name, [number, kind]]) => {
        const field = { name, kind: Array.isArray(kind) ? kind[0] : kind, repeats: Array.isArray(kind) };
        const keys = [number, name, name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)];
        return keys.map((one) => [one, field] as const);
      }),
    );
    return known.get(key);
  }

  function put(into: Record<string, unknown>, { name, repeats }: Field, value: unknown, progress: Progress): void {
    if (++progress.fields > mostFields) throw tooMany();
    if (repeats && into[name]) (into[name] as unknown[]).push(value);
    else into[name] = repeats ? [value] : value;
  }

  function readField(reader: Reader, into: Record<string, unknown>, progress: Progress): void {
    const tag = reader.uint32();
    const [field, wire] = [fieldOf(tag >>> 3), tag & 7];
    if (tag < 8) throw new Misfit("a field has the number 0");
    if (!field) reader.skipType(wire);
    else if (wire === field.kind.wire) put(into, field, field.kind.read(reader, progress), progress);
    else if (wire === wires.sized && field.repeats)
      within(reader, () => put(into, field, field.kind.read(reader, progress), progress));
    else throw new Misfit(`its ${field.name} is of another type`);
  }

  function nested(progress: Progress, fill: (into: Record<string, unknown>) => void): never {
    if (++progress.depth > mostDepth) throw new Misfit("it is nested too deeply");
    const into = {};
    fill(into);
    progress.depth--;
    return into as never;
  }

  return {
    wire: wires.sized,
    readField,
    read: (reader, progress) => nested(progress, (into) => within(reader, () => readField(reader, into, progress))),
    ofJson: (value, progress) =>
      nested(progress, (into) => {
        for (const [key, given] of Object.entries(expect<object>(value, isObject(value), "an object"))) {
          const field = given === null ? undefined : fieldOf(key);
          if (!field) continue;
          for (const one of field.repeats
            ? expect<unknown[]>(given, Array.isArray(given), `a list of ${key}`)
            : [given])
            put(into, field, field.kind.ofJson(one, progress), progress);
        }
      }),
  };
}

function readAs<T>(what: string, read: (progress: Progress) => T): T {
  try {
    return read({ fields: 0, depth: 0 });
  } catch (error) {
    throw error instanceof Fault ? error : new Misfit(`it is not ${what} (${messageOf(error).slice(0, 200)})`);
  }
}

/** `what` names the message in an error. */
export type Decode = <T>(kind: MessageKind<T>, body: Buffer, what: string) => T;

export async function loadDecoder(): Promise<Decode> {
  const { default: library } = await driver("protobufjs", import("protobufjs/minimal.js"));
  return (kind, body, what) =>
    readAs(what, (progress) => {
      const [reader, into] = [library.Reader.create(body), {}];
      while (reader.pos < reader.len) kind.readField(reader, into, progress);
      return into as never;
    });
}

export const decodeJson: Decode = (kind, body, what) =>
  readAs(what, (progress) => {
    // Each value follows a comma or an opening bracket, so they can be counted before any is made.
    let values = 0;
    for (const byte of body) if ((byte === 44 || byte === 91 || byte === 123) && ++values > mostFields) throw tooMany();
    const document = parseExact(body.toString().replace(/^\ufeff/, ""));
    const read = kind.ofJson(document, progress);
    // Unknown fields are passed over, but a document of nothing else was meant for another route.
    const [key] = Object.entries(document as object).find(([, value]) => value !== null && value.length !== 0) ?? [];
    if (key !== undefined && progress.fields === 0) throw new Misfit(`it has only ${quote(key)}`);
    return read;
  });
