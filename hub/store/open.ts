import type { BaseNode } from "../../src/node/module.js";
import { LocalStore } from "./local-store.js";
import type { Store } from "./store.js";

export function openStore(node: BaseNode): Promise<Store> {
  return LocalStore.open(node);
}
