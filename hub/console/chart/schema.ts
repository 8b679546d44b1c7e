import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { fold } from "../../../src/sql/quote.js";
import { systemDatabase } from "../../../src/sql/statement/references.js";
import { rollupTables } from "../../query/provenance/catalog-rows.js";
import { systemTables } from "../../query/provenance/system-tables.js";
import { keyOf, listViews, sourcesOf, viewsFrom } from "../../query/views/saved.js";
import { countGaps } from "../../records/gaps.js";
import { fileSpans } from "../../tables/catalog/contents.js";
import { hasFiles } from "../../tables/catalog/files.js";
import { columnsOf, listTables, type Table, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { byName, type Schema, type SchemaTable } from "./shape.js";

/** How long a page waits for new files to be indexed. */
const patienceMs = 2000;

/** It runs no query, so it answers while every slot for one is taken. */
export async function schemaOf({ db, catalog, node }: Engine, scope: Scope, spokesOf?: string): Promise<Schema> {
  const waited = new AbortController();
  const indexing = await Promise.race([
    catalog.catchUp().then(() => false),
    node.system.clock.sleep(patienceMs, waited.signal).then(() => true),
  ]).finally(() => waited.abort());
  const views = await listViews(db, scope);
  const tables: SchemaTable[] = [];
  const spokes = new Set<string>();
  const view = views.find((one) => tableName(one) === spokesOf);
  const behindView = [...(await viewsFrom(db, view ? [view.key] : [])).values()].flatMap(sourcesOf);
  const rollups = scope.spokes ? await rollupTables(db) : [];
  // As in SHOW TABLES, what only other spokes have is not listed.
  const isListed = async (table: Table): Promise<boolean> =>
    !scope.spokes ||
    tableName(table) === spokesOf ||
    rollups.includes(fold(tableName(table))) ||
    hasFiles(db, table.id, ...scope.spokes);
  for (const table of await listTables(db)) {
    if (!allowsDatabase(scope, table.database) || views.some(({ key }) => key === keyOf(table))) continue;
    if (!(await isListed(table))) continue;
    const own = (await columnsOf(db, table.id)).map(({ name, type, unit }) => ({
      name,
      type,
      unit: unit ?? undefined,
    }));
    const columns = [{ name: "_spoke", type: "VARCHAR" }, ...own];
    tables.push({ database: table.database, name: table.name, kind: "table", columns });
    if (tableName(table) !== spokesOf && !behindView.includes(keyOf(table))) continue;
    for (const { spoke_id } of [...(await fileSpans(db, table.id)), ...(await countGaps(db, tableName(table)))])
      if (allowsSpoke(scope, spoke_id)) spokes.add(spoke_id);
  }
  for (const { database, name } of views) tables.push({ database, name, kind: "view", columns: [] });
  for (const [name, table] of systemTables) {
    const columns = Object.entries(table.columns).map(([name, type]) => ({ name, type }));
    tables.push({ database: systemDatabase, name, kind: "system", columns });
  }
  return { tables, spokes: [...spokes].sort(byName.compare), indexing };
}
