// Reads many files with few scans. DuckDB's planning grows faster than the number of scans, so files share one even
// when their columns differ. Its own `union_by_name` would round a BIGINT that meets a DOUBLE.
import { fileList, fold, literal, readParquet, textList } from "../quote.js";
import { type Field, type Layout, nameInFile, typeInFile } from "./fields.js";
import { isNumber, type Typed, widen } from "./types.js";

export interface ScannedFile {
  local: string;
  spoke: string;
  /** The `_artifact` of an original. A merged file has that as its second column. */
  artifact?: string;
  /** The artifacts in a merged file whose rows are left out. */
  hidden?: string[];
  layout: Layout;
}

/** A field's values in their own type, as SQL. They are null in the rows of files that lack the field. */
export interface Values {
  field: Field;
  sql: string;
  /** The same values in the type that a merged file stores them in, if they can be read just so. */
  stored?: string;
}

/** Up to this many scans, a column has one type in each. Further files share scans that must convert it. */
const plainScans = 8;

/** One meaning of a column of the files, and the layouts in which it has that meaning. */
interface Use {
  field: Field;
  /** The columns that must be null in a row for the value to be this field's. */
  unless: string[];
  layouts: Set<Layout>;
}

interface Group {
  layouts: Layout[];
  /** By the name in the files, then by meaning. */
  columns: Map<string, Map<string, Use>>;
}

type Entry = Omit<Use, "layouts"> & { column: string; meaning: string };

function entriesOf({ fields }: Layout): Entry[] {
  const names = new Map(fields.map((field) => [field.source, fold(nameInFile(field))]));
  return fields.map((field) => {
    const unless = field.unless?.map((source) => names.get(source) as string) ?? [];
    const { name, type, beside, stored, part } = field;
    const meaning = [fold(name), type, beside, stored, part, ...unless].join("\0");
    return { field, unless, column: names.get(field.source) as string, meaning };
  });
}

/** These come back exactly from their text. */
const isPlain = (type: string): boolean => type === "VARCHAR" || type === "BOOLEAN" || isNumber(type);

function accepts({ columns }: Group, entries: Entry[], converts: boolean): boolean {
  return entries.every(({ field, column, meaning }) => {
    const uses = columns.get(column);
    if (!uses || uses.has(meaning)) return true;
    const [own, other] = [typeInFile(field), typeInFile((uses.values().next().value as Use).field)];
    return converts && (own === other || (isPlain(own) && isPlain(other)));
  });
}

function groupsOf(layouts: Layout[]): Group[] {
  const groups: Group[] = [];
  for (const layout of layouts) {
    const entries = entriesOf(layout);
    const group: Group = groups.find((one, at) => accepts(one, entries, at >= plainScans)) ?? {
      layouts: [],
      columns: new Map(),
    };
    if (group.layouts.push(layout) === 1) groups.push(group);
    for (const { field, unless, column, meaning } of entries) {
      const uses: Map<string, Use> = group.columns.get(column) ?? new Map();
      const use = uses.get(meaning) ?? { field: { ...field }, unless, layouts: new Set() };
      group.columns.set(column, uses.set(meaning, use));
      if (use.field.values !== field.values || use.field.whole !== field.whole)
        Object.assign(use.field, widen(use.field, field));
      use.layouts.add(layout);
    }
  }
  return groups;
}

/** The type to read a column in, from which each file's own can be had again. */
function carrierOf(uses: Use[]): string {
  const types = uses.map(({ field }): Typed => ({ ...field, type: typeInFile(field) }));
  if (types.every(({ type }) => type === types[0]?.type)) return types[0]?.type as string;
  const [first, ...others] = types.filter(({ values }) => values !== "none");
  return others.reduce((wide, one) => wide && widen(wide, one), first)?.type ?? "VARCHAR";
}

function own(column: string, { part, type }: Field): string {
  const nanos = `epoch_ns(${column}::TIMESTAMP_NS)`;
  if (part === "micros") return `make_timestamptz(${nanos} // 1000 - (${nanos} % 1000 < 0)::INTEGER)`;
  return `CAST(${part === "nanos" ? `(${nanos} % 1000 + 1000) % 1000` : column} AS ${type})`;
}

/** Each file's own value, chosen by its place in the list. */
function perFile(values: string[]): string {
  if (values.every((value) => value === values[0])) return literal(values[0] ?? "");
  return `${textList(values)}[file_index::BIGINT + 1]`;
}

/** The files as a table, and what it calls their columns. Their own names could hide `file_index`. */
function sourceOf({ layouts, columns }: Group, files: ScannedFile[]): { from: string; names: Map<string, string> } {
  const locals = files.map(({ local }) => local);
  const [{ width, fields }, ...others] = layouts as [Layout, ...Layout[]];
  if (others.length === 0) {
    const names = new Map(fields.map((field) => [fold(nameInFile(field)), `c${field.source}`]));
    return { from: `${readParquet(locals)} file(${Array.from({ length: width }, (_, at) => `c${at}`)})`, names };
  }
  const names = new Map([...columns.keys()].map((column, at) => [column, `c${at + 2}`]));
  const wanted = [...columns].map(([column, uses]) => [column, names.get(column), carrierOf([...uses.values()])]);
  if (files[0]?.artifact === undefined) wanted.push(["_artifact", "c1", "VARCHAR"]);
  const schema = wanted.map(
    ([column = "", name, type = ""]) =>
      `${literal(column)}: {name: '${name}', type: ${literal(type)}, default_value: NULL}`,
  );
  return { from: `read_parquet(${fileList(locals)}, hive_partitioning = false, schema = MAP {${schema}})`, names };
}

function valuesOf({ columns }: Group, files: ScannedFile[], names: Map<string, string>): Values[] {
  return [...columns].flatMap(([column, byMeaning]) => {
    const name = names.get(column) as string;
    const uses = [...byMeaning.values()].filter(({ field }) => field.values !== "none");
    return uses.map(({ field, unless, layouts }): Values => {
      const conditions = unless.map((other) => `${names.get(other)} IS NULL`);
      if (uses.some((other) => other.layouts.size !== layouts.size || !layouts.has(firstOf(other.layouts)))) {
        const mask = files.map(({ layout }) => Number(layouts.has(layout))).join("");
        conditions.push(`get_bit('${mask}'::BIT, file_index::INTEGER) = 1`);
      }
      if (conditions.length > 0)
        return { field, sql: `CASE WHEN ${conditions.join(" AND ")} THEN ${own(name, field)} END` };
      return { field, sql: own(name, field), stored: field.stored && byMeaning.size === 1 ? name : undefined };
    });
  });
}

const firstOf = <T>(items: Set<T>): T => items.values().next().value as T;

function scan(group: Group, files: ScannedFile[], select: (values: Values[]) => string[]): string {
  const { from, names } = sourceOf(group, files);
  const spokes = perFile(files.map(({ spoke }) => spoke));
  const artifacts = files[0]?.artifact === undefined ? "c1" : perFile(files.map((file) => file.artifact ?? ""));
  // Two copies of a conflict have one name, so a name is hidden only in its own file.
  const hidden = files.flatMap((file, at) => file.hidden?.map((name) => `${at}/${name}`) ?? []);
  return `SELECT ${[...select(valuesOf(group, files, names)), `${spokes} AS _spoke`, `${artifacts} AS _artifact`]}
    FROM ${from}
    ${hidden.length > 0 ? `WHERE file_index || '/' || c1 NOT IN (SELECT unnest(${textList(hidden)}))` : ""}`;
}

/** The files' rows, with the columns that `select` makes of their values, and then `_spoke` and `_artifact`. */
export function scanFiles(files: ScannedFile[], select: (values: Values[]) => string[]): string {
  const kinds = new Map<string, Map<Layout, ScannedFile[]>>();
  for (const file of files) {
    const kind = file.artifact !== undefined ? "original" : file.hidden ? "partly hidden" : "merged";
    const byLayout = kinds.get(kind) ?? new Map<Layout, ScannedFile[]>();
    kinds.set(kind, byLayout);
    if (!byLayout.get(file.layout)?.push(file)) byLayout.set(file.layout, [file]);
  }
  const scans = [...kinds.values()].flatMap((byLayout) => {
    const filesOf = (layout: Layout): ScannedFile[] => byLayout.get(layout) ?? [];
    // The commonest layouts come first, to get the plain scans.
    const layouts = [...byLayout.keys()].sort((a, b) => filesOf(b).length - filesOf(a).length);
    return groupsOf(layouts).map((group) => scan(group, group.layouts.flatMap(filesOf), select));
  });
  if (scans.length > 0) return scans.join(" UNION ALL ");
  return `SELECT ${[...select([]), "NULL::VARCHAR AS _spoke", "NULL::VARCHAR AS _artifact"]} WHERE false`;
}
