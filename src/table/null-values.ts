import { type Column, typeOf } from "./column.js";
import { convertColumn, Reasons, textReader } from "./convert.js";
import { plainNumber } from "./numbers.js";
import { shortNumberAt } from "./rows/digits.js";
import { takeColumn } from "./take.js";
import { isNumeric } from "./types.js";

/** What a source writes for "no reading": for every column, or by column. */
export type NullValues = string[] | Record<string, string[]>;

/** The column with nulls in these rows. */
export function withoutRows(column: Column, isLeftOut: (row: number) => boolean): Column {
  let rows: number[] | undefined;
  for (let row = 0; row < column.length; row++) {
    if (!isLeftOut(row)) continue;
    rows ??= Array.from({ length: column.length }, (_, all) => all);
    rows[row] = -1;
  }
  return rows ? takeColumn(column, rows) : column;
}

/** A word matches in any letter case, and a number by its value: `-9999` is also `-9999.0`. */
export function withoutMarkers(column: Column, markers: string[]): Column {
  const type = typeOf(column);
  if (markers.length === 0 || (type !== "text" && !isNumeric(type))) return column;
  const numberOf = (text: string): number => Number(plainNumber(text) ?? plainNumber(text, ","));
  const words = new Set(markers.map((marker) => marker.trim().toLowerCase()));
  const numbers = new Set(markers.map(numberOf).filter((number) => !Number.isNaN(number)));
  const text = convertColumn("", column, "text", new Reasons());
  const read = textReader(text);
  const offsets = text.valueOffsets instanceof Int32Array && text.children.length === 0 ? text.valueOffsets : undefined;
  const firstBytes = new Set([...words].flatMap((word) => [Buffer.from(word)[0], Buffer.from(word.toUpperCase())[0]]));
  const bytes: Uint8Array = text.values;
  return withoutRows(column, (row) => {
    // Most values are short numbers or other words, which need no string.
    if (offsets) {
      const start = offsets[row] as number;
      if (numbers.size === 0 && (bytes[start] as number) > 0x20 && !firstBytes.has(bytes[start]) && !words.has(""))
        return false;
      const short = shortNumberAt(bytes, start, offsets[row + 1] as number);
      if (!Number.isNaN(short)) return numbers.has(short);
    }
    const value = read(row);
    return (
      value !== null && (words.has(value.trim().toLowerCase()) || (numbers.size > 0 && numbers.has(numberOf(value))))
    );
  });
}
