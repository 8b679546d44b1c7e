import { identifier } from "../sql/quote.js";
import type { Column, Layout } from "./columns.js";
import type { CatalogDb } from "./schema.js";
import { columnsOf } from "./tables.js";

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

export type StoredColumn = Pick<Column, "id" | "name" | "type"> & Stored;

/**
 * How a table's columns are stored now. Iceberg cannot turn a long into a double or a string, so a column whose stored
 * type changes gets a new field ID, and its files are written again. The caller holds the upkeep lease.
 */
export async function storedColumns(db: CatalogDb, table_id: number): Promise<StoredColumn[]> {
  const known = await db.selectFrom("catalog_fields").selectAll().where("table_id", "=", table_id).execute();
  const firsts = new Map(known.map(({ column_id, type, first }) => [`${column_id} ${type}`, first]));
  let last = known.reduce((most, row) => Math.max(most, row.last), provenanceFields._artifact);
  const columns: StoredColumn[] = [];
  for (const { id, name, type } of await columnsOf(db, table_id)) {
    const first = firsts.get(`${id} ${storedAs(type).sql}`);
    let next = first ?? last + 1;
    const stored = storedAs(type, () => next++);
    columns.push({ id, name, type, ...stored });
    if (first !== undefined) continue;
    last = next - 1;
    await db
      .insertInto("catalog_fields")
      .values({ table_id, column_id: id, type: stored.sql, first: stored.field, last })
      .execute();
  }
  return columns;
}

/** Whether a merged file has its columns as they are stored now. */
export function isCurrent({ fields }: Layout, columns: StoredColumn[]): boolean {
  return fields.every(({ column, type }) => columns[column - 1]?.sql === type);
}
