import { provenanceFields, type StoredColumn, storedAs } from "../../../src/sql/merge/stored.js";
import type { CatalogDb } from "./schema.js";
import { columnsOf } from "./tables.js";

/**
 * How a table's columns are stored now. Iceberg cannot turn a long into a double or a string, so a column whose stored
 * type changes gets a new field ID, and its files are written again. The caller holds the lease on the tables' files.
 */
export async function storedColumns(db: CatalogDb, table_id: number): Promise<StoredColumn[]> {
  const known = await db.selectFrom("catalog_fields").selectAll().where("table_id", "=", table_id).execute();
  const firsts = new Map(known.map(({ column_id, type, first }) => [`${column_id} ${type}`, first]));
  let last = known.reduce((most, row) => Math.max(most, row.last), provenanceFields._artifact);
  const columns: StoredColumn[] = [];
  for (const column of await columnsOf(db, table_id)) {
    const { id, type } = column;
    const first = firsts.get(`${id} ${storedAs(type).sql}`);
    let next = first ?? last + 1;
    const stored = storedAs(type, () => next++);
    columns.push({ ...column, ...stored });
    if (first !== undefined) continue;
    last = next - 1;
    await db
      .insertInto("catalog_fields")
      .values({ table_id, column_id: id, type: stored.sql, first: stored.field, last })
      .execute();
  }
  return columns;
}
