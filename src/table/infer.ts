import { arrowType, type Column, columnOf, nullColumn, readerOf } from "./column.js";
import { parserOf, type Reading, type Reasons } from "./convert.js";
import { extentOf, fitsDouble, plainNumber } from "./numbers.js";
import { type Scan, scanNumbers, toInt64 } from "./scan.js";
import { decimalType, isDecimal, isNumeric, maxDigits, scaleOf, type Type, type Value } from "./types.js";

/** What people write for "no reading". In a text column these stay as they are. */
export const isBlank = (text: string): boolean => /^\s*(|-|#?n\/?a|null|none|\\N)\s*$/i.test(text);

/** What instruments and spreadsheets write for a failed reading. It is a misfit, but does not make a column text. */
const isFault = (text: string): boolean => /^\s*(err(or)?|#[a-z/0]+[!?])\s*$/i.test(text);

const isInteger = (text: string): boolean =>
  /^-?\d{1,19}$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
// `007` and `+4912345678` are codes: as numbers they would not come back the same.
const isCode = (text: string): boolean => /^\s*(-?0\d+|\+\d{7,})\s*$/.test(text);

/** The narrowest type, no narrower than `known`, that holds every digit of these numbers. */
function numberType(known: Type, scan: Scan & { places: number }, numbers: string[]): Type {
  if (!isDecimal(known)) {
    if (known !== "double" && scan.places === 0 && numbers.every(isInteger)) return "integer";
    if (numbers.every(fitsDouble)) return "double";
  }
  let whole = String(Math.trunc(scan.values.reduce((most, value) => Math.max(most, Math.abs(value)), 0))).length;
  let scale = Math.max(scaleOf(known), scan.places);
  for (const extent of numbers.map(extentOf))
    [whole, scale] = [Math.max(whole, extent.whole), Math.max(scale, extent.scale)];
  return whole + scale <= maxDigits ? decimalType(scale) : "text";
}

function widen(known: Type, scan: Scan & { places: number }, others: string[], reading: Reading): Type {
  if (known === "boolean") return known;
  const numbers = others.flatMap((text) => plainNumber(text, reading.mark) ?? []);
  if (known === "null") {
    const count = scan.count + others.filter((text) => !isFault(text)).length;
    if (count === 0) return others.length > 0 ? "text" : "null";
    if (others.filter((text) => /^\s*(true|false)\s*$/i.test(text)).length === count) return "boolean";
    if (scan.count + numbers.length < count * 0.9) return "text";
  }
  return others.some(isCode) ? "text" : numberType(known, scan, numbers);
}

/**
 * Gives a text column a type: `known` if that is `declared`, else `known` widened as far as the values need.
 * A column is numeric if nine in ten of its first values are. From then on, a value that is no number is a misfit.
 */
export function typeColumn(
  name: string,
  column: Column,
  known: Type,
  declared: boolean,
  reading: Reading & { quotesAll?: boolean },
  reasons: Reasons,
): Column {
  if (known === "text") return column;
  const textAt = readerOf(column) as (row: number) => string | null;
  const scan = scanNumbers(column, reading.mark ?? ".");
  // Empty text is a value, and counts against a new column's being numeric.
  const counts = (text: string): boolean => !isBlank(text) || (text === "" && known === "null" && !reading.quotesAll);
  const others = scan.others.map((row) => textAt(row) ?? "").filter(counts);
  const type = declared ? known : widen(known, scan, others, reading);
  if (type === "text") return column;
  // With only blanks to go by, they are kept as written and the type stays open.
  if (type === "null") return scan.others.length > 0 ? column : nullColumn(column.length);
  const parse = parserOf(type, reading);
  const read = (row: number): Value => {
    const text = textAt(row);
    return text === null || isBlank(text) ? null : parse(text);
  };
  if (!isNumeric(type) || isDecimal(type) || (type === "integer" && scan.places > 0)) {
    return columnOf(
      type,
      Array.from({ length: column.length }, (_, row) => reasons.attempt(row, name, read)),
    );
  }
  const values = type === "integer" ? toInt64(scan.values) : scan.values;
  for (const row of scan.others) {
    const value = reasons.attempt(row, name, read);
    if (value === null) scan.validity.clear(row);
    else values[row] = value as number & bigint;
  }
  return scan.validity.column(arrowType(type), values);
}
