import type { Node } from "../src/platform/module.js";
import type { Registry } from "./fleet/registry/registry.js";
import type { HubKeys } from "./keys.js";
import type { Notices } from "./notices.js";
import type { Committer } from "./receive/commit.js";
import type { HubDb } from "./records/schema.js";
import type { Store } from "./store/store.js";

/** What the hub's modules share. */
export interface HubNode extends Node {
  /** `db`, typed with the hub's own tables. */
  tables: HubDb;
  keys: HubKeys;
  notices: Notices;
  registry: Registry;
  store: Store;
  committer: Committer;
}
