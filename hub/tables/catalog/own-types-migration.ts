// In 0.1.0 a layout named the column of each field for good. Now a field has only its name and its own type.
import { type Generated, type Kysely, sql } from "kysely";
import { since } from "../../../src/platform/state/state.js";

interface OldColumn {
  id: number;
  name: string;
  type: string;
  values: string;
  whole: number | null;
}
type OldField = Omit<OldColumn, "id"> & { source: number; column: number; part?: string };

type Tables = {
  catalog_tables: { id: number; untyped: number };
  catalog_columns: OldColumn & { table_id: number; inherited: string | null };
  catalog_layouts: { id: Generated<number>; table_id: number; digest: string; layout: string };
  catalog_files: { table_id: number; layout_id: number | null; artifact_id: number | null; problem: string | null };
};

/** 0.1.0 took in names that SQL cannot spell, and then failed every query of the table. */
const isUnspellable = ({ name, type }: Pick<OldColumn, "name" | "type">): boolean =>
  `${name}${type}`.includes("\0") || /TUPLE\(|[( ]"" /.test(type.replace(/"(?:[^"]|"")+"(?= )/g, "x"));

function upgraded({ column: id, ...field }: OldField, column: OldColumn, isMerged: boolean): object {
  const named = {
    ...field,
    name: column.name,
    from: field.part || field.name === column.name ? undefined : field.name,
  };
  if (!isMerged) return named;
  const shown = `${id} ${field.type}`;
  // The file was written before its column became text or nanoseconds, so it still has the values' own type.
  const isOwn = column.type === "VARCHAR" || (column.type.includes("_NS") && !field.type.startsWith("VARCHAR"));
  if (isOwn) return { ...named, shown };
  const { type, values, whole } = column;
  return { ...named, type, values, whole, stored: field.type === type ? undefined : field.type, shown };
}

async function upgradeTable(db: Kysely<Tables>, table: number): Promise<void> {
  const all = await db.selectFrom("catalog_columns").selectAll().where("table_id", "=", table).execute();
  const columns = new Map(all.map((column) => [column.id, column]));
  for (const column of all) {
    const { id, type, values, whole } = column;
    const key = { table_id: table, id };
    if (isUnspellable(column)) {
      await db
        .deleteFrom("catalog_columns")
        .where((where) => where.and(key))
        .execute();
    } else if (values !== "none") {
      const update = db.updateTable("catalog_columns").set({ inherited: JSON.stringify({ type, values, whole }) });
      await update.where((where) => where.and(key)).execute();
    }
  }
  const layouts = db.selectFrom("catalog_layouts").where("table_id", "=", table);
  for (const { id } of await layouts.select("id").execute()) {
    const row = await layouts.selectAll().where("id", "=", id).executeTakeFirstOrThrow();
    const { width, fields }: { width: number; fields: OldField[] } = JSON.parse(row.layout);
    if (fields.some(isUnspellable)) {
      const problem = "a column or a member of a struct has a name that SQL cannot spell";
      await db.updateTable("catalog_files").set({ layout_id: null, problem }).where("layout_id", "=", id).execute();
      await db.deleteFrom("catalog_layouts").where("id", "=", id).execute();
      continue;
    }
    // Only a merged file's fields start after its first columns.
    const isMerged = fields[0]?.source === 2;
    const layout = JSON.stringify({
      width,
      fields: fields.map((field) => upgraded(field, columns.get(field.column) as OldColumn, isMerged)),
    });
    await db
      .updateTable("catalog_layouts")
      .set({ layout, digest: `inherited ${row.digest}` })
      .where("id", "=", id)
      .execute();
  }
}

export const keepOwnTypes = since("0.2.0", async (state) => {
  const added = [
    ["catalog_tables", "untyped", "integer", 0],
    ["catalog_columns", "pinned", "integer", 0],
    ["catalog_columns", "unused", "integer", 0],
    ["catalog_columns", "inherited", "text"],
    ["catalog_columns", "numbers", "bigint"],
    ["catalog_columns", "texts", "bigint"],
    ["catalog_artifacts", "layout_id", "integer"],
    ["catalog_artifacts", "filled", "text"],
  ] as const;
  for (const [table, name, type, initial] of added) {
    await state.schema
      .alterTable(table)
      .addColumn(name, type, (column) => (initial === undefined ? column : column.notNull().defaultTo(sql.lit(0))))
      .execute();
  }
  const db = state as unknown as Kysely<Tables>;
  for (const { id } of await db.updateTable("catalog_tables").set({ untyped: 1 }).returning("id").execute()) {
    await upgradeTable(db, id);
  }
});
