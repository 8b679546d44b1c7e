import { arrowType, type Column, columnOf, nullColumn, readerOf, valuesOf } from "./column.js";
import { parserOf, type Reading, type Reasons } from "./convert.js";
import { plainNumber } from "./numbers.js";
import { type Scan, scanNumbers, toInt64 } from "./scan.js";
import { isDecimal, isNumeric, type Type, type Value } from "./types.js";
import { areHexCodes, isBareExponent, isBlank, isBoolean, isCode, isFault, numberType } from "./value-types.js";

function widen(known: Type, scan: Scan & { places: number }, others: string[], reading: Reading): Type {
  if (known === "boolean") return known;
  const numbers = others.flatMap((text) => plainNumber(text, reading.mark) ?? []);
  if (known === "null") {
    const count = scan.count + others.filter((text) => !isFault(text)).length;
    if (count === 0) return others.length > 0 ? "text" : "null";
    if (others.filter(isBoolean).length === count) return "boolean";
    if (scan.count + numbers.length < count * 0.9) return "text";
  }
  const whole = (): number =>
    String(Math.trunc(scan.values.reduce((most, value) => Math.max(most, Math.abs(value)), 0))).length;
  return others.some(isCode) ? "text" : numberType(known, numbers, { whole, scale: scan.places });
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
  reading: Reading & { quotesAll?: boolean; mayBeCode?: boolean },
  reasons: Reasons,
): Column {
  if (known === "text") return column;
  const textAt = readerOf(column) as (row: number) => string | null;
  const scan = scanNumbers(column, reading.mark ?? ".");
  // Empty text is a value, and counts against a new column's being numeric.
  const counts = (text: string): boolean => !isBlank(text) || (text === "" && known === "null" && !reading.quotesAll);
  const others = scan.others.map((row) => textAt(row) ?? "").filter(counts);
  const mayBeHex = reading.mayBeCode && (known === "null" || known === "integer") && others.some(isBareExponent);
  const texts = (): string[] =>
    valuesOf(column).filter((text) => text !== null && !isBlank(text as string)) as string[];
  const type = declared ? known : mayBeHex && areHexCodes(texts()) ? "text" : widen(known, scan, others, reading);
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
