import type { Column } from "../files/columns.js";
import { identifier } from "../quote.js";

// A merged file is also an Iceberg data file, so each column is stored in a type that Iceberg has, under a field ID.

export type IcebergType =
  | string
  | { type: "list"; "element-id": number; element: IcebergType; "element-required": false }
  | { type: "map"; "key-id": number; key: IcebergType; "value-id": number; value: IcebergType; "value-required": false }
  | { type: "struct"; fields: IcebergField[] };

export interface IcebergField {
  id: number;
  name: string;
  required: false;
  type: IcebergType;
}

/** How a column's values are kept. The column's own type can be cast back from `sql` with no loss. */
export interface Stored {
  sql: string;
  /** Unset for a type that Iceberg cannot hold. */
  iceberg?: IcebergType;
  field: number;
  /** The field's IDs as DuckDB's `FIELD_IDS` takes them. */
  ids: string;
}

export const provenanceFields = { _spoke: 1, _artifact: 2 };

export const partitionSpec = {
  "spec-id": 0,
  fields: [{ name: "_spoke", transform: "identity", "source-id": provenanceFields._spoke, "field-id": 1000 }],
};

const scalars: [RegExp, sql: string, iceberg: string][] = [
  [/^(U?(TINYINT|SMALLINT|INTEGER)|BIGINT)$/, "BIGINT", "long"],
  [/^UBIGINT$/, "DECIMAL(20,0)", "decimal(20,0)"],
  [/^TIMESTAMP(_S|_MS)?$/, "TIMESTAMP", "timestamp"],
  [/^TIMESTAMP WITH TIME ZONE$/, "TIMESTAMP WITH TIME ZONE", "timestamptz"],
  [/^BLOB$/, "BLOB", "binary"],
  // Iceberg v2 has no nanoseconds, so those keep every digit as text.
  [/^(VARCHAR|JSON|INTERVAL|TIME WITH TIME ZONE|TIME(STAMP(TZ)?)?_NS)$/, "VARCHAR", "string"],
];

/** The items between a type's outer parentheses. */
function itemsOf(type: string): string[] {
  const items = [""];
  let depth = 0;
  for (const [token] of type.slice(type.indexOf("(") + 1, -1).matchAll(/"[^"]*"|./gs)) {
    depth += Number(token === "(") - Number(token === ")");
    if (token === "," && depth === 0) items.push("");
    else items[items.length - 1] += token;
  }
  return items.map((item) => item.trim());
}

/** `nextId` hands out the field's ID, and then those of what it nests. */
export function storedAs(type: string, nextId: () => number = () => 0): Stored {
  const field = nextId();
  const nest = (sql: string, parts: [string, Stored][], iceberg: () => IcebergType): Stored => ({
    sql,
    field,
    ids: `{__duckdb_field_id: ${field}, ${parts.map(([name, { ids }]) => `${identifier(name)}: ${ids}`)}}`,
    iceberg: parts.every(([, part]) => part.iceberg) ? iceberg() : undefined,
  });
  const typeOf = (part: Stored): IcebergType => part.iceberg as IcebergType;
  if (type.endsWith("[]")) {
    const item = storedAs(type.slice(0, -2), nextId);
    return nest(`${item.sql}[]`, [["element", item]], () => {
      return { type: "list", "element-id": item.field, element: typeOf(item), "element-required": false };
    });
  }
  if (type.startsWith("MAP(")) {
    const [key, value] = itemsOf(type).map((item) => storedAs(item, nextId)) as [Stored, Stored];
    return nest(`MAP(${key.sql}, ${value.sql})`, Object.entries({ key, value }), () => {
      return {
        type: "map",
        "key-id": key.field,
        key: typeOf(key),
        "value-id": value.field,
        value: typeOf(value),
        "value-required": false,
      };
    });
  }
  if (type.startsWith("STRUCT(")) {
    const members = itemsOf(type).map((item): [string, Stored] => {
      const [, quoted, bare = "", own = ""] = /^(?:"((?:[^"]|"")*)"|(\S+)) (.*)$/s.exec(item) ?? [];
      return [quoted?.replaceAll('""', '"') ?? bare, storedAs(own, nextId)];
    });
    return nest(
      `STRUCT(${members.map(([name, { sql }]) => `${identifier(name)} ${sql}`).join(", ")})`,
      members,
      () => ({
        type: "struct",
        fields: members.map(([name, member]) => ({ id: member.field, name, required: false, type: typeOf(member) })),
      }),
    );
  }
  const isSame = /^(BOOLEAN|FLOAT|DOUBLE|DATE|TIME|UUID|DECIMAL\(\d+,\d+\))$/.test(type);
  const [, sql = type, iceberg = isSame ? type.toLowerCase() : undefined] =
    scalars.find(([pattern]) => pattern.test(type)) ?? [];
  return { sql, iceberg, field, ids: String(field) };
}

export type StoredColumn = Column & Stored;

/** The names by which Iceberg's readers know a field and all that it nests. */
function pathsOf(name: string, type: IcebergType): string[] {
  if (typeof type === "string") return [name.toLowerCase()];
  const parts: [string, IcebergType][] =
    type.type === "struct"
      ? type.fields.map((field) => [field.name, field.type])
      : Object.entries(type.type === "list" ? { element: type.element } : { key: type.key, value: type.value });
  return [name.toLowerCase(), ...parts.flatMap(([part, own]) => pathsOf(`${name}.${part}`, own))];
}

/**
 * A table's schema in Iceberg. Readers refuse a whole table in which two fields have one name, such as a column `a.b`
 * and the member `b` of `a`, so the later column is left out.
 */
export function icebergFields(columns: StoredColumn[]): IcebergField[] {
  const taken = new Set<string>();
  const own = columns.flatMap(({ field, name, iceberg }) => {
    const paths = iceberg ? pathsOf(name, iceberg) : [];
    if (!iceberg || new Set(paths).size < paths.length || paths.some((path) => taken.has(path))) return [];
    for (const path of paths) taken.add(path);
    return { id: field, name, type: iceberg };
  });
  const provenance = Object.entries(provenanceFields).map(([name, id]) => ({ id, name, type: "string" }));
  return [...own, ...provenance].map((field) => ({ ...field, required: false }));
}
