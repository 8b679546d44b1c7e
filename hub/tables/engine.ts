import path from "node:path";
import type { Definitions } from "../../src/pipeline/runs/definitions.js";
import { workFolder } from "../../src/platform/folders.js";
import { Part } from "../../src/platform/module.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { SqlPool } from "../../src/sql/engine/pool.js";
import { Slots } from "../../src/sql/engine/slots.js";
import type { QuerySettings } from "../../src/sql/settings.js";
import type { HubNode } from "../receive/node.js";
import { Catalog } from "./catalog/catalog.js";
import { retypeInherited } from "./catalog/columns.js";
import { Garbage } from "./catalog/garbage.js";
import type { CatalogDb } from "./catalog/schema.js";

/** A place in the store's folder for merged files. Iceberg's readers take a location as a URI, which would end at `#` or `?`. */
export const mergedPath = (...names: string[]): string =>
  ["tables", ...names].join("/").replace(/[#?]/g, encodeURIComponent);

/** What the engine's modules share. */
export interface Engine {
  node: HubNode;
  db: CatalogDb;
  settings: QuerySettings;
  pool: SqlPool;
  slots: Slots;
  catalog: Catalog;
  garbage: Garbage;
  /** Taken through `withFilesLease`. */
  filesMutex: Mutex;
  /** The hub's own pipelines, some of which make tables from tables. Their module opens later, and sets this. */
  pipelines?: Pick<Definitions, "loaded" | "recent" | "step">;
}

export const enginePart = new Part<Engine>("the SQL engine");

export async function openEngine(node: HubNode, settings: QuerySettings): Promise<Engine> {
  const { disk } = node.system;
  const scratch = path.join(workFolder(node.dir), "sql");
  await disk.remove(scratch);
  const readable = node.store.folders;
  const pool = new SqlPool({ memory: settings.memory, spill: settings.spill, readable, scratch }, disk.remove);
  const catalog = new Catalog(node, pool);
  const { db } = catalog;
  await catalog.change(retypeInherited);
  const slots = new Slots(settings.concurrency);
  return {
    node,
    db,
    settings,
    pool,
    slots,
    catalog,
    filesMutex: new Mutex(),
    garbage: new Garbage(db, node, settings.timeout + 60_000),
  };
}
