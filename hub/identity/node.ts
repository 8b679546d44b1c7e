import type { Node } from "../../src/platform/module.js";
import type { HubKeys } from "./keys.js";
import type { Notices } from "./notices.js";
import type { Registry } from "./registry.js";

/** A hub, as far as it knows itself and its spokes. */
export interface IdentityNode extends Node {
  keys: HubKeys;
  notices: Notices;
  registry: Registry;
}
