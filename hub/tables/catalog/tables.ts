import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { Column } from "../../../src/sql/files/columns.js";
import type { Field, Layout } from "../../../src/sql/files/fields.js";
import { fold } from "../../../src/sql/quote.js";
import type { CatalogDb } from "./schema.js";

export interface Table {
  id: number;
  database: string;
  name: string;
}

export const tableKey = (database: string, name: string): string => fold(`${database}/${name}`);
export const tableName = ({ database, name }: Omit<Table, "id">): string => `${database}.${name}`;

export function findTable(db: CatalogDb, database: string, name: string): Promise<Table | undefined> {
  return db.selectFrom("catalog_tables").selectAll().where("key", "=", tableKey(database, name)).executeTakeFirst();
}

/** By its name as `database.table`. */
export function tableNamed(db: CatalogDb, name: string): Promise<Table | undefined> {
  const dot = name.indexOf(".");
  return findTable(db, name.slice(0, dot), name.slice(dot + 1));
}

export function listTables(db: CatalogDb): Promise<Table[]> {
  return db.selectFrom("catalog_tables").selectAll().orderBy("key").execute();
}

export async function hasTables(db: CatalogDb): Promise<boolean> {
  return !!(await db.selectFrom("catalog_tables").select("id").limit(1).executeTakeFirst());
}

/** The table that a user calls `database.table`. */
export async function requireTable(db: CatalogDb, name: string): Promise<Table> {
  const table = (await listTables(db)).find((one) => fold(tableName(one)) === fold(name));
  if (table) return table;
  throw new Fault("not_found", "unknown_table", `There is no table ${name}.`, "See `hubward query 'SHOW TABLES'`.");
}

export function columnsOf(db: CatalogDb, table: number): Promise<Column[]> {
  return db
    .selectFrom("catalog_columns")
    .select(["id", "name", "type", "values", "whole", "clash_of"])
    .select(["unit", "pinned", "numbers", "texts"])
    .where("table_id", "=", table)
    .where("unused", "=", 0)
    .orderBy("id")
    .execute();
}

export async function layoutsOf(db: CatalogDb, ids: number[]): Promise<Map<number, Layout>> {
  const layouts = new Map<number, Layout>();
  for (const some of inChunks([...new Set(ids)])) {
    const rows = await db.selectFrom("catalog_layouts").select(["id", "layout"]).where("id", "in", some).execute();
    for (const { id, layout } of rows) layouts.set(id, JSON.parse(layout));
  }
  return layouts;
}

/** Adds tables and layouts within one transaction, asking the database once for each. */
export class SchemaWriter {
  readonly #ids = new Map<string, number>();
  #last?: { fields: Field[]; layout: string; digest: string };

  constructor(private readonly trx: CatalogDb) {}

  /** The table of an artifact's path. */
  table(path: string): Promise<number> {
    const [database = "", name = ""] = path.split("/", 2);
    const key = tableKey(database, name);
    return this.#once(key, async () => {
      const insert = this.trx.insertInto("catalog_tables").values({ key, database, name }).returning("id");
      return (await findTable(this.trx, database, name)) ?? insert.executeTakeFirstOrThrow();
    });
  }

  layout(table_id: number, { width, fields }: Layout): Promise<number> {
    if (this.#last?.fields !== fields) {
      const layout = JSON.stringify({ width, fields });
      this.#last = { fields, layout, digest: sha256(layout) };
    }
    const { layout, digest } = this.#last;
    return this.#once(`${table_id} ${digest}`, async () => {
      const query = this.trx
        .selectFrom("catalog_layouts")
        .select("id")
        .where((where) => where.and({ table_id, digest }));
      const known = await query.executeTakeFirst();
      if (known) return known;
      return this.trx
        .insertInto("catalog_layouts")
        .values({ table_id, digest, layout })
        .returning("id")
        .executeTakeFirstOrThrow();
    });
  }

  async #once(key: string, find: () => Promise<{ id: number }>): Promise<number> {
    const id = this.#ids.get(key) ?? (await find()).id;
    this.#ids.set(key, id);
    return id;
  }
}
