import type { Node } from "../src/platform/module.js";
import type { HubKeys } from "./identity/keys.js";
import type { Notices } from "./identity/notices.js";
import type { Registry } from "./identity/registry.js";
import type { Committer } from "./receive/commit.js";
import type { Store } from "./store/store.js";

/** What the hub's modules share. */
export interface HubNode extends Node {
  keys: HubKeys;
  notices: Notices;
  registry: Registry;
  store: Store;
  committer: Committer;
}
