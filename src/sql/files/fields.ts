import { fold } from "../quote.js";
import type { Typed } from "./types.js";

/** Values of one name and type in a file. Which column they fill is decided when they are read. */
export interface Field extends Typed {
  name: string;
  /** The position in the file of the column that has them. */
  source: number;
  /** That column's name, if it is another. */
  from?: string;
  /** A `time` in nanoseconds is read as two fields. */
  part?: "micros" | "nanos";
  /** It has decimals of over 38 digits, which DuckDB reads as doubles. */
  rounded?: true;
  unit?: string | null;
  /** The column for its misfits, if the file itself uses the usual name. */
  beside?: string;
  /** In a merged file, the type of the column that has them, if it is another. */
  stored?: string;
  /** In a merged file, the positions of other fields. A row that has one of those does not have this. */
  unless?: number[];
  /** In a merged file, where its values were written for Iceberg, as `shownAs` gives it. */
  shown?: string;
}

/** What the files of one shape hold. */
export interface Layout {
  /** How many columns the files have. */
  width: number;
  fields: Field[];
}

export const provenanceColumns = ["_spoke", "_artifact"];

export const nameInFile = ({ from, name, part }: Field): string => from ?? (part ? "time" : name);
export const typeInFile = ({ stored, type, part }: Field): string => stored ?? (part ? "TIMESTAMP_NS" : type);

/** What the name of a column for misfits ends with. */
export const suffixOf = (type: string): string =>
  `__${type.endsWith("]") ? "list" : fold(/[A-Z]+/.exec(type)?.[0] ?? "")}`;

/** Names an original's fields so that no two of them can ever fill the same column. */
export function keepApart(fields: Field[]): Field[] {
  const names = new Set(fields.map(({ name }) => fold(name)));
  const renamed = fields.map((field) => {
    // A file never gets to say where its rows came from.
    if (!provenanceColumns.includes(fold(field.name))) return field;
    let name = `${field.name}__source`;
    while (names.has(fold(name))) name += suffixOf(field.type);
    return { ...field, name, from: field.name };
  });
  // Misfits that clash again go on to longer names, so a name also takes all that it starts with.
  const taken = new Set(names);
  for (const name of names) for (const { index } of name.matchAll(/(?=__)/g)) taken.add(name.slice(0, index));
  return renamed.map((field) => {
    const usual = field.name + suffixOf(field.type);
    let beside = usual;
    for (let copy = 2; taken.has(fold(beside)); copy++) beside = `${usual}_${copy}`;
    return beside === usual ? field : { ...field, beside };
  });
}
