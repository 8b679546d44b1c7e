// What a file's own values show about how it spells numbers and dates.
import { Fault } from "../../protocol/fault.js";
import { asBuffer, type Column, readerOf } from "./column.js";
import { type DecimalMark, markOf } from "./numbers.js";
import { type DateOrder, dateOrderOf, isPackedDate } from "./time.js";
import { isBlank } from "./value-types.js";

/** It is kept in a file's cursor, and beside its quarantined rows. */
export interface Spelling {
  mark?: DecimalMark;
  order?: DateOrder;
  /** Set where numbers in the time column are Unix times, though some may look like dates. */
  counts?: boolean;
  /** When the file was last written, in Unix milliseconds. It gives a year to times that have none. */
  writtenAt?: number;
  /** For each column of local times, where it stood at the last change of clocks. */
  reached?: Record<string, number>;
}

/** The values among a column's first rows that are text, and not blank. */
export function textsOf(column: Column, limit = column.length): string[] {
  const read = readerOf(column);
  const values = Array.from({ length: Math.min(limit, column.length) }, (_, row) => read(row));
  return values.filter((value) => typeof value === "string" && !isBlank(value)) as string[];
}

export function studyDates(column: Column, spelling: Spelling): void {
  const first = textsOf(column, 20);
  if (!spelling.order && first.some((text) => /^\s*\d\d?[-/]\d/.test(text))) {
    spelling.order = textsOf(column).map(dateOrderOf).find(Boolean);
  }
  if (!spelling.counts && first.some((text) => /^\s*\d{10,12}\s*$/.test(text))) {
    const texts = textsOf(column, 2000);
    if (texts.filter(isPackedDate).length * 2 < texts.length) spelling.counts = true;
  }
}

function provenMark(texts: string[]): DecimalMark | undefined {
  const marks = texts.map(markOf);
  const count = (mark: DecimalMark): number => marks.filter((other) => other === mark).length;
  // A few numbers among words prove nothing.
  if (marks.filter((mark, at) => mark || /^[\d\s+-]+$/.test(texts[at] ?? "")).length * 2 <= texts.length) return;
  return count(".") + count(",") === 0 ? undefined : count(",") > count(".") ? "," : ".";
}

export const hasComma = ({ values }: Column): boolean => values && asBuffer(values).includes(0x2c);

/**
 * A column's own values decide, then those of `all` the columns, which are none if no value has a comma. `1.234` alone
 * is a fraction; `1,234` is refused.
 */
export function findMark(name: string, column: Column, all: Column[], spelling: Spelling): DecimalMark {
  if (spelling.mark !== "," && all.length === 0) return ".";
  const sample = 2000;
  const own = provenMark(textsOf(column, sample));
  spelling.mark ??= own ?? all.map((other) => provenMark(textsOf(other, sample))).find(Boolean);
  const mark = own ?? spelling.mark ?? (hasComma(column) ? provenMark(textsOf(column)) : ".");
  const unclear = mark ? undefined : textsOf(column).find((text) => text.includes(",") && markOf(text) === "either");
  if (unclear === undefined) return mark ?? ".";
  const message = `In column ${name}, the comma of ${unclear} could mark decimals or thousands.`;
  throw new Fault("bad_data", "ambiguous_number", message, 'Set decimal to "," or ".".');
}
