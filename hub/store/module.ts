import type { BaseNode, Module } from "../../src/platform/module.js";
import type { Store } from "./store.js";

/** The store's background work and its reports. It opens first, so that the store closes last. */
export const storing: Module<BaseNode & { store: Store }> = {
  name: "store",
  open: ({ store, loops }) => ({
    ...store.service,
    run: (signal) => store.run(loops, signal),
    close: () => store.close(),
  }),
};
