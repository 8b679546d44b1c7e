import type { State } from "../../src/platform/state/state.js";

/** The hub's state or a transaction on it, whichever tables its type names. */
export type Db = Pick<State, "isTransaction">;
