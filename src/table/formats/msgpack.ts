// Arc's columnar MessagePack: `{m: measurement, columns: {name: [values]}}`, alone, in a list or under `batch`.
// It is read straight into columns. A general decoder would make an object of each value, and could not tell 2.0 from 2.

import { isUtf8 } from "node:buffer";
import { toScaled } from "../numbers.js";
import type { ColumnBuilder } from "../rows/rows.js";
import { quote, type TimedRows, type Write } from "../rows/write.js";
import { Misfit, type Type } from "../types.js";
import type { MessageOptions } from "./format.js";

type Token = "nil" | "boolean" | "whole" | "big" | "double" | "text" | "binary" | "array" | "map" | "extension";

const types: Partial<Record<Token, Type>> = {
  boolean: "boolean",
  whole: "integer",
  big: "integer",
  double: "double",
  text: "text",
  binary: "binary",
};

class Tokens {
  at = 0;
  /** The last token's value, or its number of items. */
  number = 0;
  /** Where the last token's bytes start. They end at `at`. */
  start = 0;
  big = 0n;
  private readonly view: DataView;

  constructor(
    readonly bytes: Buffer,
    readonly onRow?: MessageOptions["onRow"],
  ) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** The bytes that have not been read. */
  get left(): number {
    return this.bytes.length - this.at;
  }

  /** The commonest tokens are kept apart from the rest, so that this is short enough for V8 to inline. */
  next(): Token {
    const byte = this.view.getUint8(this.take(1));
    if (byte === 0xcb) return this.is("double", this.view.getFloat64(this.take(8)));
    return (byte & 0xe0) === 0xa0 ? this.run("text", byte & 31) : this.other(byte);
  }

  private other(byte: number): Token {
    const view = this.view;
    if (byte < 0x80 || byte >= 0xe0) return this.is("whole", (byte << 24) >> 24);
    if (byte < 0xa0) return this.is(byte < 0x90 ? "map" : "array", byte & 15);
    if (byte === 0xcf || byte === 0xd3) return this.long(byte === 0xd3);
    if (byte >= 0xcc && byte <= 0xce) return this.is("whole", this.unsigned(byte - 0xcc));
    if (byte >= 0xd0 && byte <= 0xd2) {
      const unused = 32 - (8 << (byte - 0xd0));
      return this.is("whole", (this.unsigned(byte - 0xd0) << unused) >> unused);
    }
    if (byte === 0xc0) return "nil";
    if (byte === 0xc2 || byte === 0xc3) return this.is("boolean", byte & 1);
    if (byte === 0xca) return this.is("double", view.getFloat32(this.take(4)));
    if (byte >= 0xdc) return this.is(byte < 0xde ? "array" : "map", this.unsigned(1 + (byte & 1)));
    if (byte >= 0xd9) return this.run("text", this.unsigned(byte - 0xd9));
    if (byte >= 0xd4) return this.run("extension", 1 + (1 << (byte - 0xd4)));
    if (byte >= 0xc7) return this.run("extension", 1 + this.unsigned(byte - 0xc7));
    if (byte >= 0xc4) return this.run("binary", this.unsigned(byte - 0xc4));
    throw new Misfit("the body is not MessagePack");
  }

  /** The size of the map or array that must come next. */
  open(token: "map" | "array", what: string): number {
    if (this.next() !== token) throw new Misfit(`${what} must be ${token === "map" ? "a map" : "an array"}`);
    return this.number;
  }

  text(what: string): string {
    if (this.next() !== "text") throw new Misfit(`${what} must be text`);
    this.checkText();
    return this.bytes.toString("utf8", this.start, this.at);
  }

  checkText(): void {
    const { bytes, start, at: end } = this;
    let bits = 0;
    for (let at = start; at < end; at++) bits |= bytes[at] as number;
    if (bits > 127 && !isUtf8(bytes.subarray(start, end))) throw new Misfit("text is not UTF-8");
  }

  skip(): void {
    for (let left = 1; left > 0; left--) {
      const token = this.next();
      if (token === "array" || token === "map") left += this.number * (token === "map" ? 2 : 1);
    }
  }

  private take(length: number): number {
    this.at += length;
    if (this.at > this.bytes.length) throw new Misfit("the body ends in the middle of a value");
    return this.at - length;
  }

  private is(token: Token, number: number): Token {
    this.number = number;
    return token;
  }

  private run(token: Token, length: number): Token {
    this.start = this.take(length);
    return token;
  }

  /** Of 1, 2 or 4 bytes. */
  private unsigned(power: number): number {
    const at = this.take(1 << power);
    return power === 0 ? this.view.getUint8(at) : power === 1 ? this.view.getUint16(at) : this.view.getUint32(at);
  }

  private long(signed: boolean): Token {
    const view = this.view;
    const at = this.take(8);
    this.number = (signed ? view.getInt32(at) : view.getUint32(at)) * 2 ** 32 + view.getUint32(at + 4);
    if (Number.isSafeInteger(this.number)) return "whole";
    this.big = signed ? view.getBigInt64(at) : view.getBigUint64(at);
    return "big";
  }
}

function readTimes(tokens: Tokens, rows: TimedRows, count: number): void {
  let digits = -1;
  let microsEach = 0;
  rows.column("time", "timestamp").reserve(count);
  for (let row = rows.count; row < rows.count + count; row++) {
    const token = tokens.next();
    const { number } = tokens;
    if (token !== "whole" && token !== "big" && !(token === "double" && Number.isFinite(number))) {
      throw new Misfit("each time must be a number of seconds, milliseconds, microseconds or nanoseconds");
    }
    if (digits < 0) {
      digits = number < 1e10 ? 9 : number < 1e13 ? 6 : number < 1e16 ? 3 : 0;
      microsEach = 10 ** digits / 1000;
    }
    if (token === "big") rows.setNanos(row, tokens.big * 10n ** BigInt(digits));
    else if (digits > 0 && Number.isInteger(number) && Number.isSafeInteger(number * microsEach)) {
      rows.setMicros(row, number * microsEach);
    } else rows.setNanos(row, toScaled(String(number), digits, true));
  }
}

function readValues(tokens: Tokens, rows: TimedRows, name: string, count: number): void {
  let column: ColumnBuilder | undefined;
  let last: Token | undefined;
  for (let row = rows.count; row < rows.count + count; row++) {
    const token = tokens.next();
    if (token === "nil") continue;
    if (!column || token !== last || token === "big") {
      const type = token === "big" && tokens.big >= 2n ** 63n ? "decimal(20,0)" : types[token];
      if (!type) throw new Misfit(`the column ${quote(name)} holds a MessagePack ${token}, not a single value`);
      const isFirst = !column;
      column = rows.column(name, type);
      if (isFirst && row === rows.count) column.reserve(count);
      last = token;
    }
    if (token === "double") column.addDouble(row, tokens.number);
    else if (token === "whole" || token === "boolean") column.addWhole(row, tokens.number);
    else if (token === "big") column.add(row, tokens.big);
    else {
      if (token === "text") tokens.checkText();
      column.addBytes(row, tokens.bytes, tokens.start, tokens.at);
    }
  }
}

function readColumns(tokens: Tokens, rows: TimedRows, write: Write): void {
  const names = new Set<string>();
  let count: number | undefined;
  for (let left = tokens.open("map", "columns"); left > 0; left--) {
    const name = tokens.text("a column's name");
    if (names.has(name)) throw new Misfit(`the column ${quote(name)} appears twice`);
    if (names.add(name).size > write.limits.max_columns) throw write.tooWide(rows.table);
    const length = tokens.open("array", `the column ${quote(name)}`);
    count ??= length;
    if (length !== count)
      throw new Misfit(`the column ${quote(name)} has ${length} values, and the first has ${count}`);
    write.spend(count);
    if (count > tokens.left) throw new Misfit("the body ends in the middle of a value");
    if (name === "time") readTimes(tokens, rows, count);
    else readValues(tokens, rows, name, count);
  }
  if (count === undefined) throw new Misfit("columns is empty");
  if (!names.has("time")) for (let row = 0; row < count; row++) rows.setMicros(rows.count + row, write.now * 1000);
  if (tokens.onRow) for (let row = 0; row < count; row++) tokens.onRow(rows, rows.count + row);
  rows.count += count;
}

/** Reads a map whose size has just been read. */
function readPayload(tokens: Tokens, write: Write, keys: number, top: boolean): void {
  const shape = "a payload must be a map of m and columns";
  let measurement: string | undefined;
  let columnsAt: number | undefined;
  for (let left = keys; left > 0; left--) {
    const key = tokens.text("a key");
    if (key === "batch" && top && keys === 1) {
      readList(tokens, write, tokens.open("array", "batch"));
      return;
    }
    if (key === "m" && measurement === undefined) measurement = tokens.text("m");
    else if (key === "columns" && columnsAt === undefined) {
      columnsAt = tokens.at;
      if (measurement !== undefined && keys === 2) {
        readColumns(tokens, write.table(measurement), write);
        return;
      }
      tokens.skip();
    } else throw new Misfit(`${shape}, but one has ${quote(key)}`);
  }
  if (measurement === undefined || columnsAt === undefined) throw new Misfit(shape);
  const end = tokens.at;
  tokens.at = columnsAt;
  readColumns(tokens, write.table(measurement), write);
  tokens.at = end;
}

function readList(tokens: Tokens, write: Write, count: number): void {
  for (let left = count; left > 0; left--) readPayload(tokens, write, tokens.open("map", "a payload"), false);
}

/** Adds all of the body to `write`, or throws a `Misfit`. */
export function readMsgpack(bytes: Buffer, write: Write, options?: Pick<MessageOptions, "onRow">): void {
  const tokens = new Tokens(bytes, options?.onRow);
  while (tokens.at < bytes.length) {
    const token = tokens.next();
    if (token === "map") readPayload(tokens, write, tokens.number, true);
    else if (token === "array") readList(tokens, write, tokens.number);
    else throw new Misfit("the body is not a MessagePack map or array");
  }
}
