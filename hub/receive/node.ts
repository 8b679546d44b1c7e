import type { IdentityNode } from "../identity/node.js";
import type { StoreNode } from "../store/store.js";
import type { Committer } from "./commit.js";

/** A hub that can take artifacts in. Code that does not commit asks for one of the smaller types. */
export interface HubNode extends IdentityNode, StoreNode {
  committer: Committer;
}
