import { fold } from "../quote.js";
import { type Typed, widen } from "./types.js";
import { joinUnits } from "./units.js";

/** A column of one file. */
export interface Field extends Typed {
  name: string;
  /** Its position in the file. */
  source: number;
  /** A `time` in nanoseconds is read as two fields. */
  part?: "micros" | "nanos";
  /** It has decimals of over 38 digits, which DuckDB reads as doubles. */
  rounded?: true;
  unit?: string | null;
}

/** A column of a table. Its ID never changes. */
export interface Column extends Typed {
  id: number;
  name: string;
  /** The column whose name these values had, with a type that clashes. */
  clash_of: string | null;
  unit?: string | null;
}

/** How the files of one shape fill their table. */
export interface Layout {
  /** How many columns the files have. */
  width: number;
  fields: (Field & { column: number })[];
}

export const provenanceColumns = ["_spoke", "_artifact"];

/** Finds each field its column, widening and adding to `columns` as needed. */
export function absorb(columns: Column[], fields: Field[]): Layout["fields"] {
  const byName = new Map(columns.map((column) => [fold(column.name), column]));
  const taken = new Set<Column>();

  function place(field: Field, name: string, clash_of: string | null): Column {
    let column = byName.get(fold(name));
    if (!column) {
      column = { id: columns.length + 1, name, type: field.type, values: field.values, whole: field.whole, clash_of };
      columns.push(column);
      byName.set(fold(name), column);
    }
    const wider = taken.has(column) ? undefined : widen(column, field);
    if (!wider) {
      const kind = field.type.endsWith("]") ? "list" : fold(/[A-Z]+/.exec(field.type)?.[0] ?? "");
      return place(field, `${name}__${kind}`, clash_of ?? column.name);
    }
    taken.add(column);
    return Object.assign(column, wider, { unit: joinUnits(column.unit, field.unit ?? undefined) });
  }

  return fields.map((field) => {
    // A file never gets to say where its rows came from.
    const name = provenanceColumns.includes(fold(field.name)) ? `${field.name}__source` : field.name;
    return { ...field, column: place(field, name, null).id };
  });
}
