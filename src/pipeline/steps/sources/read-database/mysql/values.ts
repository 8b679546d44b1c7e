// How each column's values are taken from the binary log. Where the library's reading differs from the server's, such as
// for JSON, negative times and old character sets, it is told that the column holds plain bytes, and they are read here.
import type { ColumnInfo, ColumnSchema } from "@vlasky/zongji";
import type { Cells } from "../changes/change-log.js";
import { baseOf, type Column, isUnsigned, labelsOf } from "./columns.js";
import { quote } from "./connect.js";
import { clockText, jsonText } from "./json.js";
import { type Mysql, printed } from "./mysql.js";

type Cell = Cells[number];

/** A column's type as the log gives it. */
export type Wire = Pick<ColumnInfo, "type" | "metadata">;

export interface ValueReader {
  /** What the library is told. */
  info: Omit<ColumnInfo, "name">;
  schema: Pick<ColumnSchema, "COLUMN_TYPE" | "UNSIGNED">;
  /** Takes what the library then gives, unless that is null. */
  read(value: never): Cell | Promise<Cell>;
}

const [year, bit, timestamp, time, json, enumeration, set, blob] = [13, 16, 17, 19, 245, 247, 248, 252];

/** A fraction takes a byte for each two digits. */
const fractionBytes = (digits: number): number => Math.ceil(digits / 2);

const fractionText = (value: bigint, digits: number): string =>
  digits === 0 ? "" : `.${`${value}`.padStart(2 * fractionBytes(digits), "0").slice(0, digits)}`;

const bigEndian = (bytes: Buffer): bigint => BigInt(`0x0${bytes.toString("hex")}`);

function timeText(bytes: Buffer, digits: number): string {
  const signed = bigEndian(bytes) - (1n << BigInt(8 * bytes.length - 1));
  const [size, bits] = [signed < 0n ? -signed : signed, 8 * fractionBytes(digits)];
  return `${signed < 0n ? "-" : ""}${clockText(size >> BigInt(bits))}${fractionText(BigInt.asUintN(bits, size), digits)}`;
}

function timestampText(bytes: Buffer, digits: number): string {
  const whole = bigEndian(bytes) === 0n ? "0000-00-00T00:00:00" : new Date(bytes.readUInt32BE() * 1000).toISOString();
  return `${whole.slice(0, 10)} ${whole.slice(11, 19)}${fractionText(bigEndian(bytes.subarray(4)), digits)}`;
}

export class ValueReaders {
  /** For a character set of one byte, each byte's character. */
  readonly #alphabets = new Map<string, Promise<string | undefined>>();

  constructor(private readonly db: Mysql) {}

  /** `labels` replaces those in the column's type. */
  of(column: Column, wire: Wire, labels?: string[]): ValueReader {
    const { charset } = column;
    const schema = { COLUMN_TYPE: column.type, UNSIGNED: isUnsigned(column) };
    const plain: ValueReader = { info: { ...wire, charset }, schema, read: printed };
    const fixed = (size: number, read: (bytes: Buffer) => Cell): ValueReader => ({
      ...{ schema, read },
      info: { type: bit, metadata: { bits: 8 * size }, charset: null },
    });
    const [digits, size] = [Number(wire.metadata?.decimals), Number(wire.metadata?.size)];
    if (wire.type === year) return fixed(1, ([byte = 0]) => `${byte && 1900 + byte}`);
    if (wire.type === time) return fixed(3 + fractionBytes(digits), (bytes) => timeText(bytes, digits));
    if (wire.type === timestamp) return fixed(4 + fractionBytes(digits), (bytes) => timestampText(bytes, digits));
    if (wire.type === json) return { info: { ...wire, type: blob, charset: null }, schema, read: jsonText };
    if (wire.type === enumeration || wire.type === set) {
      const all = labels ?? labelsOf(column);
      if (wire.type === enumeration) return fixed(size, (bytes) => all[bytes.readUIntLE(0, size) - 1] ?? "");
      return fixed(size, (bytes) => all.filter((_, at) => ((bytes[at >> 3] ?? 0) >> (at & 7)) & 1).join(","));
    }
    if (baseOf(column) === "inet6") {
      const read = (bytes: Buffer): Promise<Cell> => this.#ask("CAST(UNHEX(?) AS INET6)", bytes.toString("hex"));
      return { ...plain, schema: { COLUMN_TYPE: "binary(16)" }, read };
    }
    if (charset === null || /^(utf|ucs2|ascii)/.test(charset)) return plain;
    const read = (bytes: Buffer): Promise<Cell> => this.#decode(bytes, charset);
    return { info: { ...wire, charset: null }, schema: { COLUMN_TYPE: "varbinary" }, read };
  }

  /** The server's tables of these character sets differ from the standard ones, so it is asked. */
  async #decode(bytes: Buffer, charset: string): Promise<Cell> {
    const convert = (text: Buffer): Promise<string> =>
      this.#ask(`CONVERT(CAST(? AS BINARY) USING ${quote(charset)})`, text);
    if (!this.#alphabets.has(charset)) {
      const width = this.#ask("maxlen FROM information_schema.character_sets WHERE character_set_name = ?", charset);
      const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
      this.#alphabets.set(
        charset,
        width.then((most) => (most === "1" ? convert(everyByte) : undefined)),
      );
    }
    const alphabet = await this.#alphabets.get(charset);
    if (alphabet?.length === 256)
      return bytes.toString("latin1").replace(/./gs, (one) => alphabet.charAt(one.charCodeAt(0)));
    return bytes.every((byte) => byte < 128) ? bytes.toString() : convert(bytes);
  }

  async #ask(expression: string, value: Buffer | string): Promise<string> {
    const answer = (await this.db.rows<unknown[]>(`SELECT ${expression}`, [value]))[0]?.[0];
    if (answer === null || answer === undefined) throw new Error(`the server gave nothing for ${expression}`);
    return String(answer);
  }
}
