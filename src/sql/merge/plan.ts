// A merged file has its table's columns, for Iceberg. It also keeps each value's own type, so that a later change of
// a column's type gives what it would have given with the originals. Most values can be cast back from their column.
// The others are written once more, as they came, in columns that Iceberg's schema leaves out.
import { sha256 } from "../../../protocol/crypto.js";
import type { Columns } from "../files/columns.js";
import type { Field, Layout } from "../files/fields.js";
import { holds, isMoment, isNumber, widen } from "../files/types.js";
import { fold } from "../quote.js";
import { type Stored, type StoredColumn, storedAs } from "./stored.js";

/** Above every field ID of a table, and below those that Iceberg reserves. */
const firstOwnField = 2_000_000_000;

export interface MergePlan {
  /** The table's columns that the inputs fill. */
  shown: StoredColumn[];
  /** The columns for values in their own type, each with its `keyOf`. */
  own: (Stored & { name: string; key: string; type: string })[];
  layout: Layout;
}

export const keyOf = ({ name, type, beside }: Field): string => JSON.stringify([fold(name), type, beside]);

const ownName = (key: string): string => `_own_${sha256(key).slice(0, 16)}`;

/** The columns of a merged file that only keep values in their own type. */
export const ownColumnsIn = ({ fields }: Layout): string[] =>
  fields.flatMap((field) => (field.from === ownName(keyOf(field)) ? field.from : []));

/** Which columns a field's values are written to, and as what. */
export function shownAs(columns: Columns, field: Field): string {
  const { main, beside } = columns.place(field);
  const places = [main, beside].flatMap((column) => (column ? `${column.id} ${storedAs(column.type).sql}` : []));
  return main && !holds(main.type, field) ? `${places.join(", ")} where ${main.type}` : places.join();
}

/** Whether a merged file has its columns as they are stored now. */
export const isCurrent = ({ fields }: Layout, columns: Columns): boolean =>
  fields.every((field) => field.shown === shownAs(columns, field));

function distinctFields(layouts: Layout[]): Field[] {
  const fields = new Map<string, Field>();
  for (const field of layouts.flatMap((layout) => layout.fields)) {
    if (field.values === "none") continue;
    const { name, type, beside, values, whole } = field;
    const known = fields.get(keyOf(field));
    fields.set(keyOf(field), { name, type, beside, source: 0, values, whole, ...(known && widen(known, field)) });
  }
  return [...fields.values()];
}

export function planMerge(columns: Columns, stored: StoredColumn[], layouts: Layout[]): MergePlan {
  const fields = distinctFields(layouts);
  const fillers = new Map<number, Field[]>();
  for (const field of fields) {
    for (const column of Object.values(columns.place(field)))
      if (column) fillers.set(column.id, [...(fillers.get(column.id) ?? []), field]);
  }
  const shown = stored.filter(({ id }) => fillers.has(id));
  const homes = new Map<Field, { column: StoredColumn; source: number }>();
  for (const [at, column] of shown.entries()) {
    const whole = (fillers.get(column.id) ?? []).filter((field) => {
      const { main, beside } = columns.place(field);
      return !main || (!beside && holds(main.type, field));
    });
    const castsBack = isNumber(column.type) || isMoment(column.type);
    const field = whole.find(({ type }) => type === column.type) ?? (castsBack ? whole[0] : undefined);
    if (field) homes.set(field, { column, source: at + 2 });
  }

  let next = firstOwnField;
  const own: MergePlan["own"] = [];
  const keep = (field: Field, from: string, source: number, sql: string): Field =>
    Object.assign(field, {
      source,
      from: from === field.name ? undefined : from,
      stored: sql === field.type ? undefined : sql,
      shown: shownAs(columns, field),
    });
  for (const field of fields.filter((one) => !homes.has(one))) {
    const [key, type] = [keyOf(field), field.type];
    const column = { ...storedAs(type, () => next++), name: ownName(key), key, type };
    keep(field, column.name, 1 + shown.length + own.push(column), column.sql);
  }
  for (const [field, { column, source }] of homes) {
    const others = (fillers.get(column.id) ?? []).filter((other) => other !== field);
    keep(field, column.name, source, column.sql);
    if (others.length > 0) field.unless = others.map((other) => other.source);
  }
  fields.sort((a, b) => a.source - b.source);
  return { shown, own, layout: { width: 2 + shown.length + own.length, fields } };
}
