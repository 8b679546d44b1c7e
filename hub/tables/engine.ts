import path from "node:path";
import { workFolder } from "../../src/platform/folders.js";
import { Part } from "../../src/platform/module.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { Workers } from "../../src/sql/engine/pool.js";
import type { HubNode } from "../node.js";
import type { QuerySettings } from "../query/settings.js";
import { Slots } from "../query/slots.js";
import { Catalog } from "./catalog/catalog.js";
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
  workers: Workers;
  slots: Slots;
  catalog: Catalog;
  garbage: Garbage;
  /** Taken through `alone`. */
  upkeep: Mutex;
}

export const enginePart = new Part<Engine>("the SQL engine");

export async function openEngine(node: HubNode, settings: QuerySettings): Promise<Engine> {
  const { disk } = node.system;
  const scratch = path.join(workFolder(node.dir), "sql");
  await disk.remove(scratch);
  const readable = node.store.folders;
  const workers = new Workers({ memory: settings.memory, spill: settings.spill, readable, scratch }, disk.remove);
  const catalog = new Catalog(node, workers);
  const { db } = catalog;
  const slots = new Slots(settings.concurrency);
  return {
    node,
    db,
    settings,
    workers,
    slots,
    catalog,
    upkeep: new Mutex(),
    garbage: new Garbage(db, node, settings.timeout + 60_000),
  };
}
