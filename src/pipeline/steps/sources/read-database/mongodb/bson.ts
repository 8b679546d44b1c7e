// Documents are read from their bytes. As JavaScript objects they would lose far dates, the order of numeric names and
// repeated names, and one string that is not UTF-8 would fail the whole read.
import { isUtf8 } from "node:buffer";
import { Misfit } from "../../../../../table/types.js";

/** BSON's types by their numbers, named as `$type` names them. */
const kinds = [
  ...["", "double", "string", "object", "array", "binData", "undefined", "objectId", "bool", "date", "null"],
  ...["regex", "dbPointer", "javascript", "symbol", "javascriptWithScope", "int", "timestamp", "long", "decimal"],
] as const;

export type Kind = Exclude<(typeof kinds)[number], ""> | "minKey" | "maxKey";

/** One field of a document. */
export interface Element {
  name: string;
  kind: Kind;
  /** The value alone. */
  bytes: Buffer;
}

const fixedSizes: Partial<Record<Kind, number>> = {
  ...{ double: 8, date: 8, timestamp: 8, long: 8, int: 4, bool: 1, objectId: 12, decimal: 16 },
  ...{ null: 0, undefined: 0, minKey: 0, maxKey: 0 },
};
/** What a value has beyond the length that it starts with. */
const overheads: Partial<Record<Kind, number>> = { string: 4, javascript: 4, symbol: 4, binData: 5, dbPointer: 16 };

export function elementsOf(document: Buffer): Element[] {
  const elements: Element[] = [];
  for (let at = 4; at < document.length - 1; ) {
    const number = document[at] as number;
    const kind = (kinds[number] ?? (number === 127 ? "maxKey" : "minKey")) as Kind;
    const start = document.indexOf(0, at + 1) + 1;
    const end =
      kind === "regex"
        ? document.indexOf(0, document.indexOf(0, start) + 1) + 1
        : start + (fixedSizes[kind] ?? document.readInt32LE(start) + (overheads[kind] ?? 0));
    elements.push({ name: document.toString("utf8", at + 1, start - 1), kind, bytes: document.subarray(start, end) });
    at = end;
  }
  return elements;
}

/** A document whose only field, `v`, has this value. */
export function documentOf({ kind, bytes }: Element): Buffer {
  const number = kind === "minKey" ? 255 : kind === "maxKey" ? 127 : kinds.indexOf(kind);
  const document = Buffer.concat([Buffer.of(0, 0, 0, 0, number, 118, 0), bytes, Buffer.of(0)]);
  document.writeInt32LE(document.length);
  return document;
}

/** The value at `a.b.c`. A path that meets an array gives that array. */
export function elementAt(elements: Element[], path: string): Element | undefined {
  const [first, ...rest] = path.split(".");
  const found = elements.find(({ name }) => name === first);
  if (rest.length === 0 || found?.kind === "array") return found;
  return found?.kind === "object" ? elementAt(elementsOf(found.bytes), rest.join(".")) : undefined;
}

export const isNumber = (kind: Kind): boolean => ["double", "int", "long", "decimal"].includes(kind);

export const integerOf = ({ kind, bytes }: Element): bigint =>
  kind === "int" ? BigInt(bytes.readInt32LE()) : bytes.readBigInt64LE();

export function stringOf(bytes: Buffer): string {
  const text = bytes.subarray(4, -1);
  if (!isUtf8(text)) throw new Misfit("it is not UTF-8");
  return text.toString();
}

/** A Decimal128 as `digits` × 10^`exponent`, or the name of a value that is no number. */
export function decimalOf(bytes: Buffer): { digits: bigint; exponent: number } | string {
  const high = bytes.readBigUInt64LE(8);
  const [sign, head] = [high >> 63n ? -1n : 1n, Number((high >> 58n) & 31n)];
  if (head >= 30) return head === 31 ? "NaN" : sign < 0n ? "-Infinity" : "Infinity";
  const digits = (BigInt.asUintN(49, high) << 64n) | bytes.readBigUInt64LE();
  // IEEE 754 takes a coefficient of over 34 digits for zero.
  if (head >= 24 || digits >= 10n ** 34n) return { digits: 0n, exponent: 0 };
  return { digits: sign * digits, exponent: Number((high >> 49n) & 16383n) - 6176 };
}
