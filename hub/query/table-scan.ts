import type { Layout } from "../../src/sql/files/fields.js";
import type { Filter } from "../../src/sql/files/filter.js";
import type { ScannedFile } from "../../src/sql/files/scan.js";
import { type CatalogFile, fileName, filesOf, hiddenArtifacts } from "../tables/catalog/files.js";
import { layoutsOf, type Table } from "../tables/catalog/tables.js";
import type { Engine } from "../tables/engine.js";

export interface TableScan {
  /** Those that cannot be read too. */
  shown: CatalogFile[];
  readable: CatalogFile[];
  /** The readable ones as SQL takes them, in the same order. */
  files: ScannedFile[];
}

/** A table's files that may hold a row which passes any of the filters. Use it on a current catalog. */
export async function readableFiles({ db, node }: Engine, table: Table, filters: Filter[]): Promise<TableScan> {
  const hidden = await hiddenArtifacts(db);
  const shown = (await filesOf(db, table.id, filters)).filter((file) => file.path === null || !hidden.has(file.id));
  const readable = shown.filter((file) => file.problem === null);
  const layouts = await layoutsOf(
    db,
    readable.map((file) => file.layout_id as number),
  );
  const files = readable.map((file) => ({
    local: node.store.pathOf(file.location),
    spoke: file.spoke_id,
    artifact: file.path === null ? undefined : fileName(file),
    hidden: hidden.get(file.id),
    layout: layouts.get(file.layout_id as number) as Layout,
  }));
  return { shown, readable, files };
}
