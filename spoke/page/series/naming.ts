// Which columns tell a table's sensors apart. A file does not say, but sensors take turns and a state lasts.
import { groupRows } from "../../../src/table/batch.js";
import type { Value } from "../../../src/table/types.js";

/** A row's time in milliseconds, and its text and whole numbers by column. */
export interface Sample {
  time: number;
  values: Map<string, Value>;
}

export const mostSensors = 2000;
/** With so many rows, a value need not keep a pace to be more than chance. */
const manyRows = 100;

/** Such as `deck aft, pump 7`. */
export const nameOf = (columns: string[], read: (column: string) => Value | undefined): string =>
  columns.map((column) => `${column} ${read(column) ?? "(none)"}`).join(", ");

function split(rows: Sample[], columns: string[]): Sample[][] {
  const groups = groupRows(rows.length, (at) => nameOf(columns, (column) => rows[at]?.values.get(column)));
  return [...groups.values()].map((group) => group.map((at) => rows[at] as Sample));
}

function keepsPace(rows: Sample[]): boolean {
  const pauses = rows.slice(1).map(({ time }, before) => time - (rows[before] as Sample).time);
  const usual = pauses.toSorted((a, b) => a - b)[pauses.length >> 1] ?? 0;
  const alike = pauses.filter((pause) => Math.abs(pause - usual) <= usual / 4);
  return pauses.length >= 3 && usual > 0 && alike.length >= pauses.length * 0.75;
}

/** The rows of each of the column's values that is often followed by another. */
function takingTurns(rows: Sample[], column: string): Sample[][] {
  const lastOfTurn = new Set(rows.filter(({ values }, at) => values.get(column) !== rows[at + 1]?.values.get(column)));
  return split(rows, [column]).filter((own) => own.filter((row) => lastOfTurn.has(row)).length >= own.length * 0.4);
}

/** `rows` are in order of time. Whole numbers are mostly readings, so they count only where no text does. */
export function namingColumns(rows: Sample[]): string[] {
  const kinds = new Map<string, Set<Value>>();
  for (const { values } of rows)
    for (const [column, value] of values) kinds.set(column, (kinds.get(column) ?? new Set()).add(value));
  const variety = (column: string): number => kinds.get(column)?.size ?? 0;
  const few = [...kinds.keys()].filter(
    (one) => variety(one) > 1 && variety(one) <= Math.min(mostSensors, rows.length / 4),
  );
  const texts = few.filter((column) => [...(kinds.get(column) ?? [])].some((value) => typeof value === "string"));

  let naming = texts;
  // Of two columns that go together, the one that tells less is dropped.
  for (const column of texts.toReversed().sort((a, b) => variety(a) - variety(b))) {
    const others = naming.filter((other) => other !== column);
    const turns = split(rows, others).flatMap((own) => takingTurns(own, column));
    if (!turns.some((own) => own.length >= manyRows || keepsPace(own))) naming = others;
  }
  if (naming.length > 0) return naming;

  const namesSensors = (column: string): boolean =>
    split(rows, [column]).filter(keepsPace).flat().length >= rows.length * 0.9 &&
    takingTurns(rows, column).some(keepsPace);
  return few.filter((column) => !texts.includes(column) && namesSensors(column)).slice(0, 1);
}
