// A table's columns follow from the fields of its files, taken in order of arrival.
import { fold } from "../quote.js";
import { mayFit } from "./convert.js";
import { type Field, type Layout, suffixOf } from "./fields.js";
import { holds, isNumber, type Typed, widen } from "./types.js";
import { joinUnits } from "./units.js";

/** A column of a table. Its ID never changes. */
export interface Column extends Typed {
  id: number;
  name: string;
  /** The column whose misfits it holds. */
  clash_of: string | null;
  unit?: string | null;
  /** Set if a command chose the type, which then never changes by itself. */
  pinned: 0 | 1;
  /** While a text column may yet become numeric, how many of its values came as numbers, and how many did not. */
  numbers: number | null;
  texts: number | null;
}

/** Where a field's values go. With both columns, each value goes to `main` if it fits there exactly. */
export interface Place {
  main?: Column;
  beside?: Column;
}

/** A text column with more text values than this stays text. */
export const mostTexts = 100;

/** Columns for misfits go by type alone, so that merging files of different sizes of number moves no value. */
const bare = ({ type, whole }: Typed): Typed => ({ type, values: "any", whole: type === "DATE" ? whole : null });

export class Columns {
  readonly #byName: Map<string, Column>;

  /** `idOf` gives a new column its ID. */
  constructor(
    columns: Column[] = [],
    private readonly idOf = (_name: string): number => this.#byName.size + 1,
  ) {
    this.#byName = new Map(columns.map((column) => [fold(column.name), column]));
  }

  get all(): Column[] {
    return [...this.#byName.values()].sort((a, b) => a.id - b.id);
  }

  named(name: string): Column | undefined {
    return this.#byName.get(fold(name));
  }

  /** Widens and adds to the columns, so that each of the field's values has a place. */
  absorb(field: Field): void {
    const main = this.#ensure(field.name, field, null);
    if (this.#take(main, field)) {
      main.unit = joinUnits(main.unit, field.unit ?? undefined);
      return;
    }
    // Values that fit now must go on fitting, however large they are.
    if (mayFit(field.type, main.type, false)) Object.assign(main, bare(main));
    for (let name = field.beside ?? field.name + suffixOf(field.type); ; name += suffixOf(field.type)) {
      const beside = this.#ensure(name, bare(field), main.name);
      if (!this.#take(beside, bare(field))) continue;
      beside.unit = joinUnits(beside.unit, field.unit ?? undefined);
      return;
    }
  }

  /** The fields of retracted rows may have no place. */
  place(field: Field): Place {
    const main = this.named(field.name);
    if (main && holds(main.type, field)) return { main };
    const some = main && mayFit(field.type, main.type, main.pinned === 1) ? main : undefined;
    for (let name = field.beside ?? field.name + suffixOf(field.type); ; name += suffixOf(field.type)) {
      const beside = this.named(name);
      if (!beside || holds(beside.type, bare(field))) return { main: some, beside };
    }
  }

  /**
   * Counts an absorbed file's values in the text columns that may yet become numeric, and returns the names of those
   * that now must. `filled` is how many values a field has.
   */
  count({ fields }: Layout, filled: (field: Field) => number): string[] {
    const outvoted: string[] = [];
    for (const field of fields) {
      const column = this.named(field.name);
      if (column?.texts == null || field.values === "none" || !holds(column.type, field)) continue;
      const [count, isOne] = [filled(field), isNumber(field.type)];
      const [texts, numbers] = [column.texts + (isOne ? 0 : count), (column.numbers ?? 0) + (isOne ? count : 0)];
      const isSettled = texts > mostTexts || numbers > texts;
      Object.assign(column, isSettled ? { texts: null, numbers: null } : { texts, numbers });
      if (isSettled && texts <= mostTexts) outvoted.push(fold(column.name));
    }
    return outvoted;
  }

  #ensure(name: string, { type }: Typed, clash_of: string | null): Column {
    const column = this.named(name) ?? { ...emptyColumn(this.idOf(name), name, type), clash_of };
    this.#byName.set(fold(name), column);
    return column;
  }

  #take(column: Column, field: Typed): boolean {
    if (column.pinned) return field.values === "none" || holds(column.type, field);
    const wider = widen(column, field);
    const isFirst = column.values === "none" && field.values !== "none";
    if (isFirst && field.type === "VARCHAR" && column.clash_of === null)
      Object.assign(column, { texts: 0, numbers: 0 });
    if (wider) Object.assign(column, wider);
    return !!wider;
  }
}

export function emptyColumn(id: number, name: string, type: string): Column {
  return { id, name, type, values: "none", whole: null, clash_of: null, pinned: 0, numbers: null, texts: null };
}
