// The views that admins have saved.
import { Fault } from "../../../protocol/fault.js";
import { allowsDatabase, outOfScope, type Scope } from "../../../src/platform/auth/scope.js";
import { inChunks, since } from "../../../src/platform/state/state.js";
import { mainDatabase, type Reference, type SavedView } from "../../../src/sql/statement/analyze.js";
import { systemDatabase } from "../../../src/sql/statement/references.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { tableKey, tableName } from "../../tables/catalog/tables.js";

/** `sources` is a JSON list with the key of each table and view that `sql` names. */
export type ViewRow = Pick<SavedView, keyof SavedView> & { key: string; sources: string; saved_at: number };

export const createViews = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("views")
    .addColumn("key", "text", (column) => column.primaryKey())
    .addColumn("database", "text", (column) => column.notNull())
    .addColumn("name", "text", (column) => column.notNull())
    .addColumn("sql", "text", (column) => column.notNull())
    .addColumn("sources", "text", (column) => column.notNull())
    .addColumn("saved_at", "bigint", (column) => column.notNull())
    .execute();
});

// The return type is Kysely's builder, so it is left to inference.
export const withViews = (db: CatalogDb) => db.withTables<{ views: ViewRow }>();

export const sourcesOf = ({ sources }: ViewRow): string[] => JSON.parse(sources);

export const keyOf = (
  { database, name }: Pick<Reference, "database" | "name">,
  defaultDatabase = mainDatabase,
): string => tableKey(database ?? defaultDatabase, name);

/** The views that have these keys, and all that they read in turn. */
export async function viewsFrom(db: CatalogDb, keys: string[]): Promise<Map<string, ViewRow>> {
  const found = new Map<string, ViewRow>();
  for (let next = keys; next.length > 0; ) {
    const rows: ViewRow[] = [];
    for (const some of inChunks([...new Set(next)]))
      rows.push(...(await withViews(db).selectFrom("views").selectAll().where("key", "in", some).execute()));
    for (const row of rows) found.set(row.key, row);
    next = rows.flatMap(sourcesOf).filter((key) => !found.has(key));
  }
  return found;
}

/** A view's text tells of its sources, so a token needs the database of each. System tables keep to any scope. */
function isOpen(view: ViewRow, all: Map<string, ViewRow>, scope: Scope): boolean {
  const reached = new Set([view.key]);
  for (const key of reached) {
    const own = all.get(key);
    const [database = ""] = key.split("/");
    if (database !== (own ? mainDatabase : systemDatabase) && !allowsDatabase(scope, database)) return false;
    for (const source of own ? sourcesOf(own) : []) reached.add(source);
  }
  return true;
}

export async function listViews(db: CatalogDb, scope: Scope = {}): Promise<ViewRow[]> {
  const rows = await withViews(db).selectFrom("views").selectAll().orderBy("key").execute();
  const all = new Map(rows.map((row) => [row.key, row]));
  return rows.filter((view) => isOpen(view, all, scope));
}

/** The views that a query reads, if its token may. */
export async function viewsIn(
  db: CatalogDb,
  references: Reference[],
  defaultDatabase: string | undefined,
  scope: Scope,
): Promise<ViewRow[]> {
  const keys = references.map((reference) => keyOf(reference, defaultDatabase));
  const all = await viewsFrom(db, keys);
  for (const [at, { database = defaultDatabase ?? mainDatabase, name }] of references.entries()) {
    const view = all.get(keys[at] as string);
    if (view && !isOpen(view, all, scope)) throw outOfScope(`${database}.${name}`);
  }
  return [...all.values()];
}

/** For a step that follows a table's files, which a view does not have. */
export async function refuseView(db: CatalogDb, table: string): Promise<void> {
  const [database = "", name = ""] = table.split(".");
  const view = (await viewsFrom(db, [tableKey(database, name)])).get(tableKey(database, name));
  if (!view) return;
  const remedy = "Name the table that it reads, or read it with a `sql` step.";
  throw new Fault("usage", "bad_view", `${tableName(view)} is a view, and this step needs a table.`, remedy);
}
