import type { BaseNode } from "../../src/node/module.js";
import type { Places } from "../replicas/places.js";
import { LocalStore } from "./local-store.js";
import type { Store } from "./store.js";

export function openStore(node: BaseNode, _places?: Places): Promise<Store> {
  return LocalStore.open(node);
}
