// One odd value must not take a column of readings out of arithmetic, so it goes to a column beside them.
import { type Column, typeOf, valuesOf } from "./column.js";
import { Reasons } from "./convert.js";
import { typeColumn } from "./infer.js";
import { withoutRows } from "./null-values.js";
import { type DecimalMark, fitsDouble, plainNumber } from "./numbers.js";
import { besideName } from "./rows/assemble.js";
import { isDecimal, isNumeric, type Type } from "./types.js";
import { isCode, numberType } from "./value-types.js";

/** The rows whose numbers no one type holds together with most of the others, and stray codes among measurements. */
function oddRows(column: Column, known: Type, mark?: DecimalMark): Set<number> {
  const cells = (valuesOf(column) as (string | null)[]).flatMap((text, row) => {
    const number = text === null ? undefined : plainNumber(text, mark);
    return number === undefined ? [] : { row, number, isCode: isCode(text as string) };
  });
  // Among whole numbers, `007` shows that a new column holds codes.
  const mayBeCodes = known === "null" && !cells.some(({ number }) => number.includes("."));
  if (mayBeCodes && cells.some((cell) => cell.isCode)) return new Set();
  const types: Type[] = isDecimal(known) || known === "double" ? [known] : ["double", "integer"];
  const fits = (type: Type, number: string): boolean =>
    type === "double" ? fitsDouble(number) : numberType(type, [number]) === type;
  const choices = types.map((type) => cells.filter((cell) => cell.isCode || !fits(type, cell.number)));
  const [fewest = []] = choices.sort((a, b) => a.length - b.length);
  return new Set(known === "null" && fewest.length * 2 > cells.length ? [] : fewest.map(({ row }) => row));
}

/**
 * For a text column that `infer` leaves as text: its numbers, and the column beside them, if a few odd values are
 * the only cause. `taken` has the names in use, in lower case.
 */
export function setOddAside(
  [name, column]: [string, Column],
  { known, mark, taken }: { known: Type; mark?: DecimalMark; taken: Set<string> },
  infer: (column: Column) => Column,
): { numbers: Column; beside: [string, Column] } | undefined {
  const odd = known === "null" || isNumeric(known) ? oddRows(column, known, mark) : new Set();
  if (odd.size === 0) return undefined;
  const numbers = infer(withoutRows(column, (row) => odd.has(row)));
  if (!isNumeric(typeOf(numbers))) return undefined;
  const texts = withoutRows(column, (row) => !odd.has(row));
  const beside = typeColumn(name, texts, "null", false, { mark }, new Reasons());
  return { numbers, beside: [besideName(name, typeOf(beside), taken), beside] };
}
